"""Who did what, in a chain that cannot be rewritten without the cloud's key. It names no patient."""

import datetime
import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ..security import SecurityError
from ..security.vault import Vault

SCHEMA = "CREATE TABLE audit (number INTEGER PRIMARY KEY, at TEXT, actor TEXT, action TEXT, subject TEXT, hash TEXT)"


class BrokenChainError(SecurityError):
    pass


class Entry(NamedTuple):
    number: int
    at: str
    actor: str
    action: str
    subject: str
    hash: str


def _hash(vault: Vault, before: str, *fields: object) -> str:
    return vault.digest(json.dumps([before, *fields], default=repr)).hex()


def head(database: sqlite3.Connection) -> tuple[int, str]:
    return database.execute("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1").fetchone() or (0, "")


def append(database: sqlite3.Connection, vault: Vault, actor: str, action: str, subject: str) -> None:
    """Inside the transaction of what it records."""
    number, before = head(database)
    fields = number + 1, datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"), actor, action, subject
    database.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)", (*fields, _hash(vault, before, *fields)))


def verified(database: sqlite3.Connection, vault: Vault) -> Iterator[Entry]:
    """Raises at the first entry that was changed, or that follows a missing one."""
    before = ""
    for entry in map(Entry._make, database.execute("SELECT * FROM audit ORDER BY number")):
        if _hash(vault, before, *entry[:-1]) != (before := entry.hash):
            raise BrokenChainError(f"the audit log is broken at entry {entry.number}")
        yield entry
    if not before:
        raise BrokenChainError("the audit log has been emptied")

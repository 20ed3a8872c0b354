"""The audit log, which records who did what and names no patient.

Each entry's keyed hash covers the previous entry's, so the log cannot be rewritten without the cloud's key.
"""

import datetime
import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ..security import SecurityError
from ..security.vault import Vault

SCHEMA = "CREATE TABLE audit (number INTEGER PRIMARY KEY, at TEXT, actor TEXT, action TEXT, subject TEXT, hash TEXT)"


class BrokenChainError(SecurityError):
    """An entry of the audit log was changed or removed."""


class Entry(NamedTuple):
    """One row of the audit log."""

    number: int
    at: str
    actor: str
    action: str
    subject: str
    hash: str


def _chain_hash(vault: Vault, previous_hash: str, *fields: object) -> str:
    return vault.digest(json.dumps([previous_hash, *fields], default=repr)).hex()


def head(database: sqlite3.Connection) -> tuple[int, str]:
    """Return the number and the hash of the last entry, or 0 and an empty string if there is none."""
    return database.execute("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1").fetchone() or (0, "")


def append(database: sqlite3.Connection, vault: Vault, actor: str, action: str, subject: str) -> None:
    """Add an entry. Call this inside the transaction of the action that it records."""
    previous_number, previous_hash = head(database)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
    fields = (previous_number + 1, now, actor, action, subject)
    entry_hash = _chain_hash(vault, previous_hash, *fields)
    database.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)", (*fields, entry_hash))


def verified_entries(database: sqlite3.Connection, vault: Vault) -> Iterator[Entry]:
    """Yield the entries in order. Raise BrokenChainError at the first that was changed, or follows a missing one."""
    previous_hash = ""
    for entry in map(Entry._make, database.execute("SELECT * FROM audit ORDER BY number")):
        if _chain_hash(vault, previous_hash, *entry[:-1]) != entry.hash:
            raise BrokenChainError(f"the audit log is broken at entry {entry.number}")
        previous_hash = entry.hash
        yield entry
    if not previous_hash:
        raise BrokenChainError("the audit log has been emptied")

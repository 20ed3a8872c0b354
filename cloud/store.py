"""Each result, encrypted, under its camera and request id, and the audit log: one SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..proto import wire_pb2 as wire
from ..security import SYNTHETIC_PSEUDONYM, SecurityError
from ..security.identity import Identity, Principal
from . import audit

FORMAT, FILE = 1, "store.db"
_APPLICATION = 0x4F505443
_PAGE = 200  # records read at once
_ERASED = "its record was erased, and is not stored again"
_SCHEMA = (
    # A row whose `sealed` is null was withdrawn, or erased if `stored_at` is null too.
    # Ids are text, as SQLite's integers are signed.
    "CREATE TABLE results (camera TEXT, request TEXT, pseudonym BLOB, stored_at REAL, sealed BLOB,"
    " UNIQUE (camera, request))",
    "CREATE INDEX by_patient ON results (pseudonym)",
    "CREATE TABLE facts (key_fingerprint TEXT)",
    audit.SCHEMA,
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class StoreError(SecurityError):
    pass


@dataclass(frozen=True)
class Job:
    camera: Principal  # from its certificate
    request: int
    received_at: float
    submission: wire.Submission
    checksum: int  # of the submission, which tells a retry from an id that was used twice

    @property
    def key(self) -> tuple[str, str]:
        return self.camera.name, str(self.request)


def _conditions(query: wire.Query) -> tuple[str, list[object]]:
    given = {
        "pseudonym = ?": query.pseudonym or None,
        "camera = ?": query.camera or None,
        "request = ?": str(query.id) if query.HasField("id") else None,
        "stored_at <= ?": time.time() - query.older_than if query.HasField("older_than") else None,
    }
    used = {clause: value for clause, value in given.items() if value is not None}
    return " AND ".join(used), list(used.values())


class Store:
    def __init__(self, path: Path, identity: Identity) -> None:
        self._path, self._lock = path, threading.Lock()
        self._vault, self._chain = identity.vault("results"), identity.vault("audit")
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its other files the same mode
        with self._using():
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        with self._writing() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO facts VALUES (?)", (self._vault.fingerprint,))
                audit.append(database, self._chain, identity.principal.name, "create", "the store")
            self._require_ours(database)
        with self._using():
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = 1"
            )

    def _require_ours(self, database: sqlite3.Connection) -> None:
        kind, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        if kind != _APPLICATION:
            raise StoreError(f"{self._path} is not a cloud's store")
        if version != FORMAT:
            raise StoreError(f"{self._path} is of format {version}, and this opticnerve reads only {FORMAT}")
        if database.execute("SELECT * FROM facts").fetchone() != (self._vault.fingerprint,):
            raise StoreError(f"{self._path} is the store of another identity")

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"{self._path}: {error}") from None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._using(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def close(self) -> None:
        with self._using():
            self._database.close()

    def _opened(self, camera: str, request: str, sealed: bytes) -> tuple[int | None, wire.Answer]:
        try:
            plain = self._vault.open(sealed, f"result {request} of {camera}")
        except SecurityError as error:  # the other records must stay readable
            return None, wire.Answer(rejected=str(error))
        return int.from_bytes(plain[:4]), wire.Answer.FromString(plain[4:])

    def _was_erased(self, job: Job) -> bool:
        """Return whether the job would bring back an erased record, as a retry or as a correction."""
        find = "SELECT 1 FROM results WHERE camera = ? AND request = ? AND stored_at IS NULL"
        requests = [job.request, *job.submission.corrects]
        return any(self._database.execute(find, (job.camera.name, str(one))).fetchone() for one in requests)

    def _stored(self, job: Job) -> wire.Answer | None:
        if self._was_erased(job):
            return wire.Answer(rejected=_ERASED)
        found = self._database.execute(
            "SELECT sealed FROM results WHERE camera = ? AND request = ?", job.key
        ).fetchone()
        if not (found and found[0]):
            return None
        checksum, answer = self._opened(*job.key, found[0])
        return (
            answer
            if checksum in (job.checksum, None)
            else wire.Answer(rejected="this id was used for another submission")
        )

    def answer_to(self, job: Job) -> wire.Answer | None:
        with self._using():
            return self._stored(job)

    def keep(self, jobs: Sequence[Job], answers: Sequence[wire.Answer]) -> list[wire.Answer]:
        """On the disk when it returns. Where another thread was first, its answer is the one returned."""
        kept = list(answers)
        with self._writing() as database:
            for index, (job, answer) in enumerate(zip(jobs, answers, strict=True)):
                if answer.shed:
                    continue
                if self._was_erased(job):  # while its answer was being computed
                    kept[index] = wire.Answer(rejected=_ERASED)
                    continue
                plain = job.checksum.to_bytes(4) + answer.SerializeToString()
                sealed = b"".join(self._vault.seal(plain, "result {1} of {0}".format(*job.key)))
                row = *job.key, job.submission.pseudonym, time.time(), sealed
                if database.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?)", row).rowcount:
                    audit.append(database, self._chain, job.camera.name, "submit", f"{job.request} {answer.model}")
                else:
                    kept[index] = self._stored(job) or answer
        return kept

    def withdraw(self, camera: str, request: int) -> None:
        """Its place stays taken, as a copy of the submission may still be on its way."""
        with self._writing() as database:
            database.execute(
                "INSERT INTO results VALUES (?, ?, NULL, ?, NULL) ON CONFLICT (camera, request) DO UPDATE"
                " SET pseudonym = NULL, sealed = NULL, stored_at = excluded.stored_at WHERE stored_at NOT NULL",
                (camera, str(request), time.time()),
            )
            audit.append(database, self._chain, camera, "withdraw", str(request))

    def read(self, actor: str, query: wire.Query) -> Iterator[list[wire.Record]]:
        """A page at a time, each entered in the audit log before it is given."""
        (where, values), after = _conditions(query), 0
        page = f"SELECT rowid, * FROM results WHERE rowid > ? AND sealed NOT NULL AND {where or 1} ORDER BY 1 LIMIT ?"
        while True:
            with self._writing() as database:
                rows = database.execute(page, [after, *values, _PAGE]).fetchall()
                named = " ".join(f"{row[1]}/{row[2]}" for row in rows)
                audit.append(database, self._chain, actor, "read", named or "nothing")
            records = []
            for after, camera, request, pseudonym, stored_at, sealed in rows:  # noqa: B007 - the next page begins there
                (answer := self._opened(camera, request, sealed)[1]).id = int(request)
                record = wire.Record(camera=camera, pseudonym=pseudonym, stored_at=stored_at, answer=answer)
                record.synthetic = pseudonym == SYNTHETIC_PSEUDONYM
                records.append(record)
            yield records
            if len(rows) < _PAGE:
                return

    def count(self, actor: str, query: wire.Query) -> dict[str, int]:
        """Return how many records of each camera fit the query."""
        where, values = _conditions(query)
        with self._writing() as database:
            select = f"SELECT camera, count(*) FROM results WHERE sealed NOT NULL AND {where or 1} GROUP BY camera"
            counts = dict(database.execute(select, values))
            audit.append(database, self._chain, actor, "count", f"{sum(counts.values())} records")
        return counts

    def erase(self, actor: str, query: wire.Query) -> int:
        """The bytes are overwritten, in the write-ahead log too. A real record's id stays, so it cannot come back."""
        where, values = _conditions(query)
        with self._writing() as database:
            (count,) = database.execute(f"SELECT count(sealed) FROM results WHERE {where}", values).fetchone()
            unreal = "(sealed IS NULL OR pseudonym = ?)"
            database.execute(f"DELETE FROM results WHERE {where} AND {unreal}", [*values, SYNTHETIC_PSEUDONYM])
            blank = "pseudonym = NULL, stored_at = NULL, sealed = NULL"
            database.execute(f"UPDATE results SET {blank} WHERE {where}", values)
            by = " and ".join(field.name for field, _ in query.ListFields())
            audit.append(database, self._chain, actor, "erase", f"{count} records, by {by}")
        with self._using():
            if self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError("another program is reading the store, so erased bytes remain in it; erase again")
        return int(count)

    def keys(self) -> list[tuple[str, int]]:
        """The camera and request of each record."""
        with self._using():
            rows = self._database.execute("SELECT camera, request FROM results WHERE sealed NOT NULL")
            return [(camera, int(request)) for camera, request in rows]

    def note(self, actor: str, action: str, subject: str) -> None:
        with self._writing() as database:
            audit.append(database, self._chain, actor, action, subject)

    def audit_head(self) -> tuple[int, str]:
        with self._using():
            return audit.head(self._database)

    def audited(self) -> Iterator[audit.Entry]:
        with self._using():
            yield from audit.verified(self._database, self._chain)

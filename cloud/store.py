"""A cloud's SQLite file, which holds each result, encrypted, under its camera and request id, and the audit log."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..common.formats import require_format
from ..proto import wire_pb2 as wire
from ..security import SYNTHETIC_PSEUDONYM, SecurityError
from ..security.identity import Identity, Principal
from . import audit

FORMAT = 1
STORE_FILE = "store.db"
_APPLICATION_ID = 0x4F505443
_RECORDS_PER_PAGE = 200
_CHECKSUM_BYTES = 4  # A sealed result is the submission's checksum followed by the serialised answer.
_ERASED = "the record of this submission was erased, and is not stored again"
_SCHEMA = (
    # A row whose `sealed` is null is a tombstone. It was withdrawn, or erased if `stored_at` is null too.
    # Request ids are text, because SQLite's integers are signed.
    "CREATE TABLE results (camera TEXT, request TEXT, pseudonym BLOB, stored_at REAL, sealed BLOB,"
    " UNIQUE (camera, request))",
    "CREATE INDEX by_patient ON results (pseudonym)",
    "CREATE TABLE facts (key_fingerprint TEXT)",
    audit.SCHEMA,
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class StoreError(SecurityError):
    """The store cannot be opened, read or written."""


@dataclass(frozen=True)
class Job:
    """A submission that a cloud has received and must answer."""

    camera: Principal  # This comes from the caller's certificate.
    request: int
    received_at: float
    submission: wire.Submission
    checksum: int  # The submission's checksum tells a retry from an id that was used twice.

    @property
    def key(self) -> tuple[str, str]:
        """The camera and request columns of the job's row."""
        return self.camera.name, str(self.request)


def _where_clause(query: wire.Query) -> tuple[str, list[object]]:
    """Return a query's conditions in SQL, and their parameters. An empty query gives an empty string."""
    conditions: dict[str, object] = {}
    if query.pseudonym:
        conditions["pseudonym = ?"] = query.pseudonym
    if query.camera:
        conditions["camera = ?"] = query.camera
    if query.HasField("id"):
        conditions["request = ?"] = str(query.id)
    if query.HasField("older_than"):
        conditions["stored_at <= ?"] = time.time() - query.older_than
    return " AND ".join(conditions), list(conditions.values())


def _seal_label(camera: str, request: str) -> str:
    return f"result {request} of {camera}"


class Store:
    """Opens the store at a path, or creates it. Any thread may use it, and its failures are raised as StoreError."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._results_vault = identity.vault("results")
        self._audit_vault = identity.vault("audit")
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its other files the same mode.
        with self._locked():
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        with self._transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO facts VALUES (?)", (self._results_vault.fingerprint,))
                self._audit(identity.principal.name, "create", "the store")
            self._require_compatible()
        with self._locked():
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = 1"
            )

    def close(self) -> None:
        with self._locked():
            self._database.close()

    def find_answer(self, job: Job) -> wire.Answer | None:
        """Return the stored answer to a job, a rejection if its id may not be used, or None if it must be computed."""
        with self._locked():
            return self._find_answer(job)

    def save(self, jobs: Sequence[Job], answers: Sequence[wire.Answer]) -> list[wire.Answer]:
        """Store the jobs' answers durably, and return the answers to send.

        Where another thread has stored an answer to the same job first, that answer is the one returned.
        """
        with self._transaction():
            return [self._save(job, answer) for job, answer in zip(jobs, answers, strict=True)]

    def withdraw(self, camera: str, request: int) -> None:
        """Replace a record with a tombstone, because a copy of its submission may still be on its way."""
        with self._transaction() as database:
            database.execute(
                "INSERT INTO results VALUES (?, ?, NULL, ?, NULL) ON CONFLICT (camera, request) DO UPDATE"
                " SET pseudonym = NULL, sealed = NULL, stored_at = excluded.stored_at WHERE stored_at NOT NULL",
                (camera, str(request), time.time()),
            )
            self._audit(camera, "withdraw", str(request))

    def read(self, actor: str, query: wire.Query) -> Iterator[list[wire.Record]]:
        """Yield the records that match a query in pages. Each page is entered in the audit log first."""
        where, parameters = _where_clause(query)
        select = f"SELECT rowid, * FROM results WHERE rowid > ? AND sealed NOT NULL AND {where or 1} ORDER BY 1 LIMIT ?"
        last_rowid = 0
        while True:
            with self._transaction() as database:
                rows = database.execute(select, [last_rowid, *parameters, _RECORDS_PER_PAGE]).fetchall()
                subject = " ".join(f"{camera}/{request}" for _, camera, request, *_ in rows)
                self._audit(actor, "read", subject or "nothing")
            yield [self._to_record(*columns) for _, *columns in rows]
            if len(rows) < _RECORDS_PER_PAGE:
                return
            last_rowid = rows[-1][0]

    def count(self, actor: str, query: wire.Query) -> dict[str, int]:
        """Return how many records of each camera match a query."""
        where, parameters = _where_clause(query)
        select = f"SELECT camera, count(*) FROM results WHERE sealed NOT NULL AND {where or 1} GROUP BY camera"
        with self._transaction() as database:
            counts = dict(database.execute(select, parameters))
            self._audit(actor, "count", f"{sum(counts.values())} records")
        return counts

    def erase(self, actor: str, query: wire.Query) -> int:
        """Erase the records that match a query, and return how many there were.

        Their bytes are overwritten, in the write-ahead log too. A real patient's record leaves a tombstone, so that no
        retry can bring it back.
        """
        where, parameters = _where_clause(query)
        with self._transaction() as database:
            (count,) = database.execute(f"SELECT count(sealed) FROM results WHERE {where}", parameters).fetchone()
            delete_withdrawn_or_synthetic = f"DELETE FROM results WHERE {where} AND (sealed IS NULL OR pseudonym = ?)"
            database.execute(delete_withdrawn_or_synthetic, [*parameters, SYNTHETIC_PSEUDONYM])
            leave_tombstones = f"UPDATE results SET pseudonym = NULL, stored_at = NULL, sealed = NULL WHERE {where}"
            database.execute(leave_tombstones, parameters)
            criteria = " and ".join(field.name for field, _ in query.ListFields())
            self._audit(actor, "erase", f"{count} records, by {criteria}")
        with self._locked():
            blocked, *_ = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if blocked:
            raise StoreError("another program is reading the store, so erased bytes remain in it; erase again")
        return int(count)

    def keys(self) -> list[tuple[str, int]]:
        """Return the camera and the request id of each record."""
        with self._locked():
            rows = self._database.execute("SELECT camera, request FROM results WHERE sealed NOT NULL")
            return [(camera, int(request)) for camera, request in rows]

    def append_audit(self, actor: str, action: str, subject: str) -> None:
        """Add an entry to the audit log."""
        with self._transaction():
            self._audit(actor, action, subject)

    def audit_head(self) -> tuple[int, str]:
        """Return the number and the hash of the audit log's last entry."""
        with self._locked():
            return audit.head(self._database)

    def audit_entries(self) -> Iterator[audit.Entry]:
        """Yield the audit log's entries. Raise BrokenChainError where the log has been tampered with."""
        with self._locked():
            yield from audit.verified_entries(self._database, self._audit_vault)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"{self._path}: {error}") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._locked(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def _audit(self, actor: str, action: str, subject: str) -> None:
        audit.append(self._database, self._audit_vault, actor, action, subject)

    def _require_compatible(self) -> None:
        select = "SELECT * FROM pragma_application_id, pragma_user_version"
        application_id, version = self._database.execute(select).fetchone()
        if application_id != _APPLICATION_ID:
            raise StoreError(f"{self._path} is not a cloud's store")
        require_format(version, FORMAT, str(self._path), StoreError)
        if self._database.execute("SELECT * FROM facts").fetchone() != (self._results_vault.fingerprint,):
            raise StoreError(f"{self._path} is the store of another identity")

    def _unseal(self, camera: str, request: str, sealed: bytes) -> tuple[int | None, wire.Answer]:
        """Return a result's checksum and answer. A damaged one gives None and a rejection, so others stay readable."""
        try:
            plaintext = self._results_vault.open(sealed, _seal_label(camera, request))
        except SecurityError as error:
            return None, wire.Answer(rejected=str(error))
        return int.from_bytes(plaintext[:_CHECKSUM_BYTES]), wire.Answer.FromString(plaintext[_CHECKSUM_BYTES:])

    def _to_record(self, camera: str, request: str, pseudonym: bytes, stored_at: float, sealed: bytes) -> wire.Record:
        _, answer = self._unseal(camera, request, sealed)
        answer.id = int(request)
        synthetic = pseudonym == SYNTHETIC_PSEUDONYM
        return wire.Record(camera=camera, pseudonym=pseudonym, stored_at=stored_at, answer=answer, synthetic=synthetic)

    def _was_erased(self, job: Job) -> bool:
        """Return whether the job would bring back an erased record, as a retry or as a correction."""
        select = "SELECT 1 FROM results WHERE camera = ? AND request = ? AND stored_at IS NULL"
        requests = [job.request, *job.submission.corrects]
        return any(self._database.execute(select, (job.camera.name, str(request))).fetchone() for request in requests)

    def _find_answer(self, job: Job) -> wire.Answer | None:
        if self._was_erased(job):
            return wire.Answer(rejected=_ERASED)
        row = self._database.execute("SELECT sealed FROM results WHERE camera = ? AND request = ?", job.key).fetchone()
        if not (row and row[0]):
            return None
        checksum, answer = self._unseal(*job.key, row[0])
        if checksum not in (job.checksum, None):
            return wire.Answer(rejected="this id was used for another submission")
        return answer

    def _save(self, job: Job, answer: wire.Answer) -> wire.Answer:
        if answer.shed:
            return answer
        if self._was_erased(job):  # The record was erased while its answer was being computed.
            return wire.Answer(rejected=_ERASED)
        plaintext = job.checksum.to_bytes(_CHECKSUM_BYTES) + answer.SerializeToString()
        sealed = b"".join(self._results_vault.seal(plaintext, _seal_label(*job.key)))
        row = (*job.key, job.submission.pseudonym, time.time(), sealed)
        inserted = self._database.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?)", row).rowcount
        if not inserted:
            return self._find_answer(job) or answer
        self._audit(job.camera.name, "submit", f"{job.request} {answer.model}")
        return answer

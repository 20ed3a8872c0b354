"""Where a camera keeps each capture, encrypted, from before it counts as captured until it is answered."""

import json
import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..security import SecurityError
from ..security.private_files import UNFINISHED, is_vacant, lock, read_marker, write_marker, write_private
from ..security.vault import Vault

# Format 2 adds `Note.replaces` and a standalone camera's history. What format 1 wrote is read as it is.
FORMAT = 2
NO_KEEPER = "none"  # in place of a cloud's name: every cloud is to withdraw the record
_HEADER = 4  # bytes, which give the length of the sealed note

log = logging.getLogger(__name__)


class Note(NamedTuple):
    """What the camera knows of a capture. It is never sent."""

    due: float
    split: str
    size: int
    name: str = ""
    replaces: Sequence[int] = ()  # earlier requests, which no cloud may keep


class SpoolFullError(OSError):
    pass


class Spool:
    """A file for each capture, so that answering one frees its room even on a full disk."""

    def __init__(self, folder: Path, vault: Vault, most_bytes: int) -> None:
        if is_vacant(folder):
            write_marker(folder, "spool", FORMAT, key=vault.fingerprint, made=time.time())
        facts = read_marker(folder, "spool", FORMAT, older=[1])
        if facts.get("key") != vault.fingerprint:
            raise SecurityError(f"{folder} is the spool of another identity")
        self._folder, self._vault, self._most, self.made = folder, vault, most_bytes, float(facts["made"])
        self._held = lock(folder, "camera")
        if facts["format"] != FORMAT:  # An older camera would give other ids to the photographs that this one sends.
            write_marker(folder, "spool", FORMAT, key=vault.fingerprint, made=self.made)
        self.lost: set[int] = set()  # requests whose captures could not be read back
        self._ledger = os.open(folder / "answered.txt", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        for path in folder.glob(f"{UNFINISHED}*"):
            path.unlink()
        self.answered = {int(word, 16) for word in (folder / "answered.txt").read_bytes().split() if len(word) == 16}
        self.notes: dict[int, Note] = {}  # of what it holds, the oldest first
        for path in folder.glob("*.capture"):
            with suppress(SecurityError), path.open("rb") as file:
                sealed = file.read(min(int.from_bytes(file.read(_HEADER)), 2**16))
                self.notes[int(path.stem, 16)] = Note(*json.loads(self._open(sealed, int(path.stem, 16), "note")))
        self.notes = dict(sorted(self.notes.items(), key=lambda entry: entry[1].due))
        self._bytes, self._lock = sum(note.size for note in self.notes.values()), threading.Lock()

    def close(self) -> None:
        os.close(self._ledger)
        os.close(self._held)

    def __contains__(self, request: int) -> bool:
        return request in self.notes or request in self.answered

    def _path(self, request: int, suffix: str = "capture") -> Path:
        return self._folder / f"{request:016x}.{suffix}"

    def _open(self, sealed: bytes, request: int, part: str) -> bytes:
        """What is damaged is set aside, so that its photograph is taken again."""
        try:
            return self._vault.open(sealed, f"{part} {request}")
        except SecurityError:
            self.lost.add(request)
            self._path(request).replace(self._path(request, "damaged"))
            log.error("image %d was damaged in the spool, and is set aside", request)
            raise

    def _count(self, size: int) -> None:
        with self._lock:
            if size > 0 and self._bytes + size > self._most:
                raise SpoolFullError(f"the spool is full: it may hold {self._most / 2**20:g} MiB")
            self._bytes += size

    def put(self, request: int, submission: bytes, note: Note) -> None:
        """On the disk when it returns. If it raises OSError, the spool is as it was."""
        self._count(note.size)
        try:
            head = b"".join(self._vault.seal(json.dumps(note).encode(), f"note {request}"))
            body = self._vault.seal(submission, f"capture {request}")
            write_private(self._path(request), len(head).to_bytes(_HEADER), head, *body)
        except OSError:
            self._count(-note.size)
            raise
        self.notes[request] = note

    def get(self, request: int) -> bytes:
        with self._path(request).open("rb") as file:
            file.seek(int.from_bytes(file.read(_HEADER)), os.SEEK_CUR)
            return self._open(file.read(), request, "capture")

    def forget(self, request: int) -> None:
        if note := self.notes.get(request):
            self._count(-note.size)
            del self.notes[request]

    def settle(self, request: int, keeper: str | None = None) -> None:
        """It is answered. With `keeper`, any other cloud that may have recorded it is yet to be told to withdraw it."""
        self.answered.add(request)
        with suppress(OSError):  # on a full disk it may be taken again, and then gets the stored answer
            os.write(self._ledger, f"\n{request:016x}".encode())
        if keeper:  # in one step, or a crash could leave it both to be sent and to be withdrawn
            os.truncate(self._path(request).replace(self._path(request, f"{keeper}.kept")), 0)
        else:
            self._path(request).unlink(missing_ok=True)
        self.forget(request)

    def retract(self, request: int) -> None:
        """It was replaced, so it is not to be sent, and every cloud is yet to be told to withdraw it."""
        marker = self._path(request, f"{NO_KEEPER}.kept")
        self.settle(request)
        for path in self._folder.glob(f"{request:016x}.*.kept"):
            path.replace(marker)
        write_private(marker)

    def keepers(self) -> Mapping[int, str]:
        return {int(path.name[:16], 16): path.stem[17:] for path in self._folder.glob("*.kept")}

    def withdrawn(self, request: int, keeper: str) -> None:
        self._path(request, f"{keeper}.kept").unlink(missing_ok=True)

"""A camera's encrypted queue on disk. A capture is written here before it counts as taken, and stays until answered."""

import json
import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..security import SecurityError
from ..security.private_files import UNFINISHED, create_and_check_empty, lock, read_marker, write_marker, write_private
from ..security.vault import Vault

# Format 2 adds `CaptureMetadata.replaces` and a standalone camera's history. What format 1 wrote is read as it is.
FORMAT = 2
NO_OWNER = "none"  # This stands for a cloud's name when every cloud must withdraw the record.
_ID_DIGITS = 16  # A request id is written as this many hexadecimal digits.
_LENGTH_BYTES = 4  # A capture's file holds the length of the sealed metadata, that metadata, and the sealed submission.
_MAX_METADATA_BYTES = 2**16
# Each part is sealed under its label, so these two words are part of the stored format.
_METADATA_LABEL = "note"
_SUBMISSION_LABEL = "capture"

log = logging.getLogger(__name__)


class CaptureMetadata(NamedTuple):
    """What the camera knows about a capture. It is stored beside the submission, and never sent."""

    due: float
    split: str
    size: int
    name: str = ""
    replaces: Sequence[int] = ()  # No cloud may keep a record of these earlier requests.


class SpoolFullError(OSError):
    """The spool has reached its size limit."""


def _hex_id(request: int) -> str:
    return f"{request:0{_ID_DIGITS}x}"


class Spool:
    """A folder with a file for each capture, so that an answer frees space even on a full disk.

    `ID.capture` is an unanswered capture. An empty `ID.OWNER.kept` is a pending withdrawal: the cloud named OWNER keeps
    the record, and the others have yet to confirm that they do not. `answered.txt` lists the answered requests.
    """

    def __init__(self, folder: Path, vault: Vault, max_bytes: int) -> None:
        if create_and_check_empty(folder):
            write_marker(folder, "spool", FORMAT, key=vault.fingerprint, made=time.time())
        marker = read_marker(folder, "spool", FORMAT)
        if marker.get("key") != vault.fingerprint:
            raise SecurityError(f"{folder} is the spool of another identity")
        self._folder = folder
        self._vault = vault
        self._max_bytes = max_bytes
        self.created_at = float(marker["made"])
        self._folder_lock = lock(folder, "camera")
        if marker["format"] != FORMAT:  # An older camera would give other ids to the photographs that this one sends.
            write_marker(folder, "spool", FORMAT, key=vault.fingerprint, made=self.created_at)
        answered_path = folder / "answered.txt"
        self._answered_log = os.open(answered_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        for path in folder.glob(f"{UNFINISHED}*"):
            path.unlink()
        self.answered = {int(word, 16) for word in answered_path.read_bytes().split() if len(word) == _ID_DIGITS}
        self.lost: set[int] = set()  # The captures of these requests could not be read back.
        self.unanswered = self._read_metadata()  # This has an entry for each unanswered capture, oldest first.
        self._used_bytes = sum(metadata.size for metadata in self.unanswered.values())
        self._used_bytes_lock = threading.Lock()

    def close(self) -> None:
        os.close(self._answered_log)
        os.close(self._folder_lock)

    def __contains__(self, request: int) -> bool:
        """Return whether the request is waiting in the spool or has been answered."""
        return request in self.unanswered or request in self.answered

    def put(self, request: int, submission: bytes, metadata: CaptureMetadata) -> None:
        """Store a capture durably. If this raises OSError, the spool is unchanged."""
        self._reserve(metadata.size)
        try:
            header = b"".join(self._vault.seal(json.dumps(metadata).encode(), f"{_METADATA_LABEL} {request}"))
            body = self._vault.seal(submission, f"{_SUBMISSION_LABEL} {request}")
            write_private(self._path(request), len(header).to_bytes(_LENGTH_BYTES), header, *body)
        except OSError:
            self._free(metadata.size)
            raise
        self.unanswered[request] = metadata

    def get(self, request: int) -> bytes:
        """Return a capture's serialised submission. Raise SecurityError if it is damaged."""
        with self._path(request).open("rb") as file:
            header_bytes = int.from_bytes(file.read(_LENGTH_BYTES))
            file.seek(header_bytes, os.SEEK_CUR)
            return self._unseal(file.read(), request, _SUBMISSION_LABEL)

    def forget(self, request: int) -> None:
        """Stop counting a capture as waiting, without touching its file."""
        if metadata := self.unanswered.get(request):
            self._free(metadata.size)
            del self.unanswered[request]

    def mark_answered(self, request: int, owner: str | None = None) -> None:
        """Remove an answered capture. With `owner`, record that every cloud but that one must withdraw it."""
        self.answered.add(request)
        with suppress(OSError):  # On a full disk the photograph may be taken again, and then gets the stored answer.
            os.write(self._answered_log, f"\n{_hex_id(request)}".encode())
        if owner:
            # Renaming is atomic, so no crash can leave the capture both to be sent and to be withdrawn.
            marker = self._path(request).replace(self._withdrawal_path(request, owner))
            os.truncate(marker, 0)
        else:
            self._path(request).unlink(missing_ok=True)
        self.forget(request)

    def retract(self, request: int) -> None:
        """Remove a capture that was replaced, and record that every cloud must withdraw it."""
        marker = self._withdrawal_path(request, NO_OWNER)
        self.mark_answered(request)
        for path in self._folder.glob(f"{_hex_id(request)}.*.kept"):
            path.replace(marker)
        write_private(marker)

    def pending_withdrawals(self) -> dict[int, str]:
        """Return the requests with a pending withdrawal, each with the name of the cloud that keeps its record."""
        return {int(path.name[:_ID_DIGITS], 16): path.stem[_ID_DIGITS + 1 :] for path in self._folder.glob("*.kept")}

    def finish_withdrawal(self, request: int, owner: str) -> None:
        """Record that every cloud but the owner has withdrawn the request."""
        self._withdrawal_path(request, owner).unlink(missing_ok=True)

    def _path(self, request: int, suffix: str = "capture") -> Path:
        return self._folder / f"{_hex_id(request)}.{suffix}"

    def _withdrawal_path(self, request: int, owner: str) -> Path:
        return self._path(request, f"{owner}.kept")

    def _read_metadata(self) -> dict[int, CaptureMetadata]:
        found = {}
        for path in self._folder.glob("*.capture"):
            request = int(path.stem, 16)
            with suppress(SecurityError), path.open("rb") as file:
                header_bytes = int.from_bytes(file.read(_LENGTH_BYTES))
                header = file.read(min(header_bytes, _MAX_METADATA_BYTES))
                found[request] = CaptureMetadata(*json.loads(self._unseal(header, request, _METADATA_LABEL)))
        return dict(sorted(found.items(), key=lambda entry: entry[1].due))

    def _unseal(self, sealed: bytes, request: int, label: str) -> bytes:
        """Decrypt one part of a capture. A damaged capture is set aside, so that its photograph is taken again."""
        try:
            return self._vault.open(sealed, f"{label} {request}")
        except SecurityError:
            self.lost.add(request)
            self._path(request).replace(self._path(request, "damaged"))
            log.error("image %d was damaged in the spool, and is set aside", request)
            raise

    def _reserve(self, size: int) -> None:
        with self._used_bytes_lock:
            if size > 0 and self._used_bytes + size > self._max_bytes:
                raise SpoolFullError(f"the spool is full: it may hold {self._max_bytes / 2**20:g} MiB")
            self._used_bytes += size

    def _free(self, size: int) -> None:
        with self._used_bytes_lock:
            self._used_bytes -= size

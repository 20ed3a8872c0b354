"""Writes files atomically and for their owner alone, and marks and locks the folders that hold a node's state."""

import fcntl
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from ..common.formats import require_format
from . import SecurityError

UNFINISHED = ".unfinished-"  # A file's name has this prefix while it is being written.


def write_private(path: Path, *parts: bytes) -> None:
    """Write a file that only its owner can read, and that is either whole or as it was after a crash."""
    descriptor, name = tempfile.mkstemp(prefix=UNFINISHED, dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_marker(folder: Path, kind: str, version: int, **fields: object) -> None:
    """Write KIND.json, the file that says what a folder holds and in which format."""
    write_private(folder / f"{kind}.json", json.dumps({"format": version} | fields).encode())


def read_marker(folder: Path, kind: str, newest: int) -> dict[str, Any]:
    """Return the fields of a folder's marker. The caller migrates a format that is older than `newest`."""
    try:
        fields: dict[str, Any] = json.loads((folder / f"{kind}.json").read_bytes())
        version = fields["format"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise SecurityError(f"{folder} holds no {kind}: {kind}.json is missing or damaged") from None
    require_format(version, newest, f"{folder}: its {kind}", SecurityError)
    return fields


def lock(folder: Path, user: str, wait: bool = False) -> int:
    """Lock a folder until the returned descriptor is closed or the process ends. `user` names a rival in the error."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise SecurityError(f"{folder} is in use by another {user}") from None
    return descriptor


def create_and_check_empty(folder: Path) -> bool:
    """Create the folder if it is missing, and return whether it is empty.

    A new disk's `lost+found` does not count, and nor does a file that a crash left unfinished.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return all(path.name.startswith((UNFINISHED, "lost+found")) for path in folder.iterdir())

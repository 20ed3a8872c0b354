"""Files that are whole or absent after a crash, and that only their owner can read."""

import fcntl
import json
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from . import SecurityError

UNFINISHED = ".unfinished-"


def write_private(path: Path, *parts: bytes) -> None:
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


def write_marker(folder: Path, kind: str, version: int, **facts: object) -> None:
    write_private(folder / f"{kind}.json", json.dumps({"format": version} | facts).encode())


def read_marker(folder: Path, kind: str, version: int, older: Collection[int] = ()) -> dict[str, Any]:
    """The file that says what a folder is. The caller migrates the `older` formats."""
    try:
        facts: dict[str, Any] = json.loads((folder / f"{kind}.json").read_bytes())
        found = facts["format"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise SecurityError(f"{folder} holds no {kind}: {kind}.json is missing or damaged") from None
    if found not in (version, *older):
        raise SecurityError(f"{folder}: its {kind} is of format {found}, and this opticnerve reads only {version}")
    return facts


def lock(folder: Path, user: str, wait: bool = False) -> int:
    """Until the descriptor that it returns is closed, or the process ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB * (not wait))
    except BlockingIOError:
        os.close(descriptor)
        raise SecurityError(f"{folder} is in use by another {user}") from None
    return descriptor


def is_vacant(folder: Path) -> bool:
    """Makes it if need be. A new disk has `lost+found`, and a crash may have left a file unfinished."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return all(path.name.startswith((UNFINISHED, "lost+found")) for path in folder.iterdir())

"""Makes and checks the files and folders that results are written to."""

import datetime
import re
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from .errors import InputError


def new_folder(name: str) -> Path:
    """Create and return a folder under `results`, named for `name` and the time."""
    safe_name = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "run"
    stem = f"{safe_name}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    parent = Path("results")
    parent.mkdir(exist_ok=True)
    for attempt in count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def require_writable(path: Path) -> None:
    """Raise InputError unless the file can be written. Call this before long work, so that its result is not lost."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{path.parent}: {error.strerror}") from None


def withdraw_test_reports(folder: Path) -> None:
    """Remove an earlier run's `junit.xml` from a folder of results, or a CI job that fails would show it as its own."""
    for run in (folder, folder / "emulate", folder / "simulate"):
        with suppress(OSError):
            if b'"trustworthy"' in (run / "summary.json").read_bytes():
                (run / "junit.xml").unlink()

"""Where results go."""

import datetime
import re
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from .errors import InputError


def new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9_]+', '-', name).strip('-')[:60] or 'run'}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    Path("results").mkdir(exist_ok=True)
    for attempt in count(1):
        with suppress(FileExistsError):
            (folder := Path("results") / (stem if attempt == 1 else f"{stem}-{attempt}")).mkdir()
            break
    return folder


def require_writable(path: Path) -> None:
    """Finds out before long work, and not after it, that its result has nowhere to go."""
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

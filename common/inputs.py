"""Reads the files that users name."""

import logging
from pathlib import Path

from .errors import InputError

# A byte-order mark overrides these. Latin-1 fits any bytes, so the library never goes on to guess.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns that an empty file could not be decoded.


def read_bytes(path: Path, max_mib: int) -> bytes:
    """Return a file's content. Raise InputError if it cannot be read or is too large."""
    max_bytes = max_mib * 2**20
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path.name} is larger than {max_mib} MiB")
    return data


def text_of(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    from bs4 import UnicodeDammit  # Commands that read no text start sooner without it.

    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""

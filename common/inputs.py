"""Opens the files that users name."""

from pathlib import Path

from .errors import InputError


def read_bytes(path: Path, most_mib: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most_mib * 2**20 + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > most_mib * 2**20:
        raise InputError(f"{path.name} is larger than {most_mib} MiB")
    return data


def text_of(data: bytes) -> str:
    """Empty if it is not text."""
    from charset_normalizer import from_bytes  # most commands read no such file

    return str(from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")

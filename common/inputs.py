"""Opens the files that users name."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from .errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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
    """In the first of these encodings that fits, as the likeliest-looking one can be wrong. Empty if none does."""
    fitting = from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return str(min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=""))

"""Opens the files that users name."""

import datetime
import json
import re
import sys
import tempfile
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """Something that the user gave cannot be used. The message says what and why."""


class HostError(RuntimeError):
    """This machine could not do what was asked of it."""


def read_text(path: Path, most_mib: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_mib * 2**20 + 1)
        if len(data) > most_mib * 2**20:
            raise ValueError(f"{path.name} is larger than {most_mib} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not text in UTF-8 or UTF-16") from None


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


def run_file(path: Path) -> ModuleType:
    """A user's Python file, as a module that can import those beside it."""
    name = f"_user_{path.stem}".replace(".", "_").replace(",", "_")
    sys.modules[name] = module = ModuleType(name)
    module.__file__ = str(path.resolve())
    sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise InputError(f"{':'.join(map(str, [path, *lines[-1:]]))}: {type(error).__name__}: {error}") from None
    return module

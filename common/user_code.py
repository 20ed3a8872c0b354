"""Runs the Python files that a user names on the command line."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from .errors import InputError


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

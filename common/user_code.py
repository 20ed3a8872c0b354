"""Runs the Python files that a user names on the command line."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from .errors import InputError


def run_file(path: Path) -> ModuleType:
    """Run a user's Python file and return it as a module. It can import the files beside it."""
    name = f"_user_{path.stem}".replace(".", "_").replace(",", "_")
    module = ModuleType(name)
    sys.modules[name] = module
    module.__file__ = str(path.resolve())
    sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        location = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{location}: {type(error).__name__}: {error}") from None
    return module

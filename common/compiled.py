"""Finds the compiled build of a package, and imports its modules in place of their source.

A build is kept apart from the source, in a folder that is named after a digest of that source. So after an edit there
is no build until a new one is made, and the source runs interpreted. setup.py also runs this file, on its own.
"""

import hashlib
import importlib.util
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from pathlib import Path

INTERPRETED_VARIABLE = "OPTICNERVE_INTERPRETED"  # If this is set, a build is ignored.


def build_folder(package: Path) -> Path:
    """Return where the build of the package's present source belongs, for this version of Python."""
    digest = hashlib.sha256(EXTENSION_SUFFIXES[0].encode())
    for source in sorted(package.rglob("*.py")):
        digest.update(source.relative_to(package).as_posix().encode())
        digest.update(source.read_bytes())
    return package / "_compiled" / digest.hexdigest()[:16]


class _BuildFinder:
    def __init__(self, package: str, folder: Path) -> None:
        self._prefix = f"{package}."
        self._folder = folder

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        file = self._folder / (name.removeprefix(self._prefix).replace(".", "/") + EXTENSION_SUFFIXES[0])
        return importlib.util.spec_from_file_location(name, file) if file.exists() else None


def use_build(name: str, package: str) -> bool:
    """Have the package's modules imported from its build, and return whether there is one."""
    folder = build_folder(Path(package))
    if os.environ.get(INTERPRETED_VARIABLE) or not folder.exists():
        return False
    sys.meta_path.insert(0, _BuildFinder(name, folder))
    return True

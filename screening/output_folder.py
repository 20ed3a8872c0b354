"""A folder of results that can be used again: an earlier run's files are removed, and nobody else's are touched.

A hidden manifest lists a digest of the name and content of each file that was written. So a file that a user has
added, renamed or edited is not in it.
"""

import csv
import errno
import hashlib
import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

_HEADER_PREFIX = b"image,status,"
_SIGNATURE = b"opticnerve"  # every page and FHIR file holds it
_MTIME_TOLERANCE = 10  # copying a folder can leave its files this much newer than its table

log = logging.getLogger(__name__)


def _digest(name: str, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(name) + b"\0" + content).hexdigest()


def _content(path: Path) -> bytes:
    """Return a file's bytes, or none if it cannot be read, so that it is not taken for a result."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _looks_like_ours(path: Path) -> bool:
    return path.suffix == ".png" or _SIGNATURE in _content(path)


@dataclass(frozen=True)
class OutputFolder:
    """The folder that receives one table, and the files of each image."""

    path: Path
    table_name: str
    suffixes: tuple[str, ...]  # of the files that each image gets

    @property
    def table(self) -> Path:
        return self.path / self.table_name

    @property
    def _manifest(self) -> Path:
        return self.path / f".{self.table.stem}.manifest"

    def write(self, name: str, content: bytes) -> None:
        """Write a result file, from any process. It is listed in the manifest first, in case the run is interrupted."""
        with self._manifest.open("a", encoding="ascii") as manifest:
            manifest.write(_digest(name, content) + "\n")
        (self.path / name).write_bytes(content)

    def _files_with_result_suffix(self) -> list[Path]:
        if not self.path.is_dir():
            return []
        named = (path for path in self.path.iterdir() if path.name.endswith(self.suffixes))
        return sorted(path for path in named if path.is_file() and not path.is_symlink())

    def _listed_in_table(self) -> list[Path]:
        """Return the results of version 0.5.0, which wrote no manifest. Its table lists them, and was written last."""
        if not self.table.is_file():
            return []
        with self.table.open(encoding="utf-8", errors="replace", newline="") as file:
            stems = {row.get("stem") or "" for row in csv.DictReader(file)}
        stems |= {stem.removeprefix("'") for stem in stems}  # the guard against formulas is not in a file's name
        names = {stem + suffix for stem in stems for suffix in self.suffixes}
        latest = self.table.stat().st_mtime + _MTIME_TOLERANCE
        listed = (path for path in self._files_with_result_suffix() if path.name in names)
        return [path for path in listed if path.stat().st_mtime <= latest and _looks_like_ours(path)]

    def earlier_results(self, inputs: Collection[Path]) -> list[Path]:
        """Return the files that an earlier run wrote, if they are unchanged and are not inputs of this one."""
        self._require_our_table()
        if self._manifest.exists():
            digests = set(self._manifest.read_text(encoding="ascii", errors="replace").split())
            results = [
                path for path in self._files_with_result_suffix() if _digest(path.name, _content(path)) in digests
            ]
        else:
            results = self._listed_in_table()
        needed = {path.resolve() for path in inputs} if results else set()
        return [path for path in results if path.resolve() not in needed]

    def names_in_use(self, earlier_results: Collection[Path]) -> set[str]:
        """Return, in lower case, the names that no new result may have."""
        present = set(self.path.iterdir()) if self.path.is_dir() else set()
        return {path.name.casefold() for path in present.difference(earlier_results)}

    def clear(self, inputs: Sequence[Path]) -> None:
        """Make the folder ready for the results of these inputs."""
        earlier_results = self.earlier_results(inputs)
        all_inputs_missing = bool(inputs) and not any(path.exists() for path in inputs)
        if earlier_results and all_inputs_missing:  # a mistyped name must not delete anything
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), inputs[0])
        self.path.mkdir(parents=True, exist_ok=True)
        for path in earlier_results:
            path.unlink(missing_ok=True)
        self._manifest.write_bytes(b"")
        kept = [path.name for path in self._files_with_result_suffix() if _looks_like_ours(path)]
        if kept:
            others = f" and {len(kept) - 1} more" if len(kept) > 1 else ""
            log.warning(
                "%s: kept %s%s, which the last run did not write or which changed since", self.path, kept[0], others
            )

    def _require_our_table(self) -> None:
        if self.table.exists() and not _HEADER_PREFIX.startswith(self.table.read_bytes()[: len(_HEADER_PREFIX)]):
            message = "is not an earlier result; choose another folder for the output"
            raise FileExistsError(errno.EEXIST, message, self.table)

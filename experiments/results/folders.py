"""The folders that commands write, and what may be in one for it to be replaced."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...common.outputs import new_folder, withdraw_test_reports


@dataclass(frozen=True)
class Kind:
    """What a folder may hold for a command to replace it."""

    title: str
    marker: str
    signature: bytes  # in the marker, as other programs use such names too
    others: set[str]

    def is_all_of(self, folder: Path) -> bool:
        names, marker = {path.name for path in folder.iterdir()}, folder / self.marker
        return not names or (
            names - self.others == {self.marker} and marker.is_file() and self.signature in marker.read_bytes()
        )


REDRAWN = {"report.html", "figures"}
_OF_A_RUN = {"requests.csv", "junit.xml", "scenario.yaml", "example.json", "logs", "captures"}
RUN = Kind("a run's results", "summary.json", b'"trustworthy"', _OF_A_RUN | REDRAWN)
VALIDATION = Kind("a validation's results", "validation.json", b'"within_tolerance"', {"emulate", "simulate"} | REDRAWN)
COMPARISON = Kind("a comparison", "comparison.csv", b"slice,run,backend,", REDRAWN)


@contextmanager
def claim(out: Path | None, name: str, kind: Kind = RUN) -> Iterator[Path]:
    """Finds out before a run, and not after it, that its results have nowhere to go."""
    existed = out is not None and out.exists()
    (folder := out or new_folder(name)).mkdir(parents=True, exist_ok=True)
    if not kind.is_all_of(folder):
        raise FileExistsError(errno.EEXIST, f"holds something other than {kind.title}; choose another --out", folder)
    tempfile.TemporaryFile(dir=folder).close()
    withdraw_test_reports(folder)
    try:
        yield folder
    finally:
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def capturing(wanted: bool, folder: Path) -> Iterator[Path | None]:
    """A place for packet captures, from which they move to the results' folder if all goes well."""
    with tempfile.TemporaryDirectory(prefix="opticnerve-") as scratch:
        (captures := Path(scratch, "captures")).mkdir()
        yield captures if wanted else None
        if wanted:
            shutil.move(captures, folder)

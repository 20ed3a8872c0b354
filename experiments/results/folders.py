"""Prepares the folders that commands write to. A folder is reused only if it holds results of the same kind."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...common.outputs import new_folder, withdraw_test_reports


@dataclass(frozen=True)
class FolderKind:
    """The files that one kind of command writes, and may therefore replace."""

    description: str
    main_file: str
    signature: bytes  # The main file must contain this, as other programs use such file names too.
    other_files: set[str]

    def may_replace(self, folder: Path) -> bool:
        """Return whether the folder is empty, or holds nothing but results of this kind."""
        names = {path.name for path in folder.iterdir()}
        if not names:
            return True
        if names - self.other_files != {self.main_file}:
            return False
        main_file = folder / self.main_file
        return main_file.is_file() and self.signature in main_file.read_bytes()


REPORT_FILES = {"report.html", "figures"}
RUN = FolderKind(
    "a run's results",
    "summary.json",
    b'"trustworthy"',
    {"requests.csv", "junit.xml", "scenario.yaml", "example.json", "logs", "captures"} | REPORT_FILES,
)
VALIDATION = FolderKind(
    "a validation's results", "validation.json", b'"within_tolerance"', {"emulate", "simulate"} | REPORT_FILES
)
COMPARISON = FolderKind("a comparison", "comparison.csv", b"slice,run,backend,", REPORT_FILES)


@contextmanager
def output_folder(out: Path | None, name: str, kind: FolderKind = RUN) -> Iterator[Path]:
    """Yield `out`, or else a new folder that is named after `name`, and remove a new one that stays empty.

    The folder is checked first, so that a run does not find out at its end that its results have nowhere to go.
    """
    existed = out is not None and out.exists()
    folder = out or new_folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    if not kind.may_replace(folder):
        reason = f"holds something other than {kind.description}; choose another --out"
        raise FileExistsError(errno.EEXIST, reason, folder)
    tempfile.TemporaryFile(dir=folder).close()  # This fails if the folder is not writable.
    withdraw_test_reports(folder)
    try:
        yield folder
    finally:
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def capture_folder(wanted: bool, results: Path) -> Iterator[Path | None]:
    """Yield a temporary folder for packet captures, if they are wanted, and move it into `results` on success."""
    if not wanted:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="opticnerve-") as scratch:
        captures = Path(scratch, "captures")
        captures.mkdir()
        yield captures
        shutil.move(captures, results)

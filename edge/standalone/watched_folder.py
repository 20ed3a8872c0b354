"""Finds the photographs that land in a folder. It never changes the folder."""

import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..images import is_photograph
from .open_files import has_writer

# These times are in seconds.
POLL_INTERVAL = 0.05
SETTLE_TIME = 0.2  # A file that has no writer is taken to be whole once it has not changed for this long.
_SWEEP_INTERVAL = 5  # Only a sweep, which checks every file, sees one that is rewritten in place.
_WRITE_TIMEOUT = 10  # A file that is still being written after this long is reported.


class Version(NamedTuple):
    """A file's status, which changes when the file does.

    No program can set ctime, so it tells apart a new file of the same size and mtime.
    """

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def version_of(path: Path) -> Version | None:
    """Return a file's version, or None if there is no such file. A link that leads nowhere has its own version."""
    try:
        status = path.stat()
    except OSError:
        try:
            status = path.lstat()
        except FileNotFoundError:
            return None
    return Version(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


@dataclass(frozen=True)
class Arrival:
    """One version of a file in the folder."""

    path: Path
    version: Version
    landed: float  # This is on the camera's clock.


class _Change(NamedTuple):
    arrival: Arrival
    seen_at: float  # This version was first seen then.
    began_at: float  # The file was first seen to be changing then.


def _may_be_photograph(path: Path) -> bool:
    """Return True also for an unreadable file with no suffix, which may be DICOM and must not be skipped silently."""
    try:
        if is_photograph(path):
            return True
    except OSError:  # It is a link into a folder that may not be entered.
        return True
    return not path.name.startswith(".") and not path.suffix and path.is_file() and not os.access(path, os.R_OK)


def subfolders_with_photographs(path: Path, excluded: Collection[Path]) -> list[Path]:
    """Return the subfolders that hold photographs, at any depth. A camera does not watch them."""
    resolved = {folder.resolve() for folder in excluded}
    return [
        folder
        for folder in sorted(path.iterdir())
        if folder.is_dir()
        and not folder.name.startswith(".")
        and folder.resolve() not in resolved
        and any(map(is_photograph, folder.rglob("*")))
    ]


class WatchedFolder:
    """Polls a folder, and reports each version of a photograph once it is whole."""

    def __init__(self, path: Path, clock: Callable[[], float], not_before: float) -> None:
        """`not_before` is the wall-clock time from which a photograph that is already there counts as waiting."""
        self._path = path
        self._clock = clock
        self._not_before = not_before
        self.photographs: dict[str, Arrival] = {}  # This has the latest whole version of each name.
        self._seen: dict[str, Version] = {}
        self._changing: dict[str, _Change] = {}
        self._folder_mtime = path.stat().st_mtime_ns
        self._folder_changed_at = 0.0
        self._swept_at: float | None = None

    @property
    def settled(self) -> bool:
        """Whether every file is whole, or has been changing for too long to wait for it."""
        overdue = self._clock() - _WRITE_TIMEOUT
        return self._swept_at is not None and all(change.began_at < overdue for change in self._changing.values())

    def unfinished(self) -> list[Arrival]:
        """Return the photographs that have been changing, or open for writing, for too long."""
        overdue = self._clock() - _WRITE_TIMEOUT
        arrivals = [change.arrival for change in self._changing.values() if change.began_at < overdue]
        return [arrival for arrival in arrivals if is_photograph(arrival.path)]

    def recheck(self, arrival: Arrival) -> None:
        """Have the next poll check this file again, without waiting for a sweep."""
        now = self._clock()
        self._seen.pop(arrival.path.name, None)
        self._changing.setdefault(arrival.path.name, _Change(arrival, now, now))

    def _names_to_check(self, now: float) -> set[str]:
        """Return every name for a sweep, and otherwise those that came or went. A year's files are slow to stat."""
        if self._swept_at is None or now > self._swept_at + _SWEEP_INTERVAL:
            self._swept_at = now
            return set(os.listdir(self._path)) | self._seen.keys()  # noqa: PTH208
        mtime = self._path.stat().st_mtime_ns
        if mtime != self._folder_mtime:
            self._folder_mtime = mtime
            self._folder_changed_at = now
        # A second change may fall in the same tick of the file system's clock.
        if now < self._folder_changed_at + SETTLE_TIME:
            return set(os.listdir(self._path)) ^ self._seen.keys()  # noqa: PTH208
        return set()

    def _landed(self, version: Version, last_sweep: float | None) -> float:
        """Return when a file landed. The wall clock may be stepped, so the time is bounded by what the camera saw."""
        now = self._clock()
        wall = time.time()
        age = wall - version.ctime_ns / 1e9
        if last_sweep is not None:
            return min(max(now - age, last_sweep), now)
        if self._not_before <= wall:
            age = min(age, wall - self._not_before)
        return now - age

    def poll(self) -> list[Arrival]:
        """Return the photographs that have become whole since the last poll, the oldest first."""
        now = self._clock()
        last_sweep = self._swept_at
        changing = self._changing
        self._changing = {}
        arrivals = []
        for name in self._names_to_check(now) | changing.keys():
            path = self._path / name
            version = version_of(path)
            if version is None:
                self._seen.pop(name, None)
                self.photographs.pop(name, None)
                continue
            if self._seen.get(name) == version:
                continue
            change = changing.get(name)
            if not change or change.arrival.version != version:
                arrival = Arrival(path, version, self._landed(version, last_sweep))
                change = _Change(arrival, now, change.began_at if change else now)
            if now < change.seen_at + SETTLE_TIME:
                self._changing[name] = change
            elif not _may_be_photograph(path):
                self._seen[name] = version
            elif has_writer(path):
                self._changing[name] = change
            else:
                self._seen[name] = version
                self.photographs[name] = change.arrival
                arrivals.append(change.arrival)
        return sorted(arrivals, key=lambda arrival: (arrival.landed, arrival.path))

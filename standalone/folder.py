"""The photographs that land in a folder. They are only ever read."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import InputError
from ..edge.images import is_photograph
from ..edge.patient_table import Patient, PatientTable, read_patients

LOOK_EVERY = 0.05  # seconds
_SETTLED = 0.2  # seconds without a change, after which a file is taken to be whole
_SWEEP_EVERY = 5  # only a sweep sees a file that is rewritten in place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    path: Path
    version: str  # changes when the file does
    landed: float  # seconds since 1970


class Patients:
    """A table that is read again when it changes."""

    def __init__(self, path: Path) -> None:
        self._path, self._changed = path, path.stat().st_mtime_ns
        self._table: PatientTable = read_patients(path)

    def refresh(self) -> None:
        try:
            if (changed := self._path.stat().st_mtime_ns) != self._changed:
                self._changed = changed
                self._table = read_patients(self._path)
        except FileNotFoundError:  # spreadsheets save by replacing the file
            return
        except InputError:  # its message would quote a patient's values
            log.error("the patients table has a mistake, so its last version holds; `opticnerve assess` names it")

    def of(self, photograph: Path) -> tuple[Patient, str] | None:
        """The values, and the identifier if the table gives one."""
        try:
            (row,) = self._table.rows_of([photograph])
        except InputError:
            return None
        return (self._table.patients[row], self._table.identifiers[row]) if row else None


class Folder:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path, self._clock = path, clock
        self._seen: dict[str, str] = {}
        self._changing: dict[str, tuple[str, float]] = {}  # a version, and when it was first seen
        self._listed, self._swept_at = path.stat().st_mtime_ns, 0.0

    @property
    def settled(self) -> bool:
        return not self._changing

    def again(self, arrival: Arrival) -> None:
        """It comes up again in the next sweep."""
        self._seen.pop(arrival.path.name, None)

    def _names(self, now: float) -> set[str]:
        """Listing is cheap beside asking after each of a year's photographs."""
        if now > self._swept_at + _SWEEP_EVERY:
            self._swept_at, names = now, set(os.listdir(self._path))  # noqa: PTH208
            self._seen = {name: version for name, version in self._seen.items() if name in names}
            return names
        if (changed := self._path.stat().st_mtime_ns) != self._listed or now < changed / 1e9 + _SETTLED:
            self._listed = changed
            return set(os.listdir(self._path)) - self._seen.keys()  # noqa: PTH208
        return set()

    def _arrivals(self, now: float) -> Iterator[Arrival]:
        changing, self._changing = self._changing, {}
        for name in self._names(now) | changing.keys():
            try:
                status = (path := self._path / name).stat()
            except OSError:
                continue
            if self._seen.get(name) == (version := f"{status.st_size} {status.st_mtime_ns}"):
                continue
            since = changing[name][1] if changing.get(name, [""])[0] == version else now
            if now < since + _SETTLED:
                self._changing[name] = version, since
                continue
            self._seen[name] = version
            if is_photograph(path):
                yield Arrival(path, version, min(status.st_ctime, since))

    def look(self) -> list[Arrival]:
        """Those that have become whole since the last look, the oldest first."""
        return sorted(self._arrivals(self._clock()), key=lambda arrival: (arrival.landed, arrival.path))

"""Reads a run's folder of results, migrates older formats, and names what is wrong with a damaged one."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from ...common.errors import InputError
from ...common.formats import require_format
from ...common.inputs import read_bytes
from ..scenario.stages import STAGES
from .folders import RUN, FolderKind
from .schema import FORMAT, Summary

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")

_MAX_JSON_MIB = 256
_TEXT_COLUMNS = ("id", "camera", "slice", "status", "split")
_NUMBER_COLUMNS = ("captured_s", "latency_ms", "risk", *(f"{stage}_ms" for stage in STAGES))


@dataclass(frozen=True)
class Results:
    """A run's results: `summary` is the plain data of summary.json, and `rows` is the table of requests.csv."""

    summary: Summary
    rows: "pandas.DataFrame"
    folder: Path | None = None

    @property
    def verdict(self) -> str:
        """The run's verdict: "pass", "fail" or "inconclusive"."""
        return self.summary["verdict"]

    @cached_property
    def graded(self) -> dict[str, "pandas.DataFrame"]:
        """Each slice's rows that were not rejected, with an infinite latency for those that were not answered."""
        rows = self.rows[self.rows["status"] != "rejected"].fillna({"latency_ms": float("inf")})
        return {str(name): slice_rows for name, slice_rows in rows.groupby("slice", sort=False)}


def read_versioned(folder: Path, kind: FolderKind, newest: int) -> dict[str, Any]:
    """Return a folder's main JSON file, if its format is no later than `newest`. The caller migrates older ones."""
    try:
        stored: dict[str, Any] = json.loads(read_bytes(folder / kind.main_file, _MAX_JSON_MIB))
        found = stored["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: not {kind.description}: {error}") from None
    require_format(found, newest, f"{folder}: its {kind.main_file}")
    return stored


@cache
def _adapter(structure: Any) -> TypeAdapter[Any]:
    return TypeAdapter(structure)


def require_structure(stored: object, structure: type[T], path: Path) -> T:
    """Return the data that was read from `path`, unchanged, if it fits a TypedDict. Otherwise name its first fault."""
    try:
        _adapter(cast(object, structure)).validate_python(stored, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            raise InputError(f"{path} is damaged: the key {key} is missing") from None
        raise InputError(f"{path} is damaged: the key {key} has a bad value ({fault['msg']})") from None
    return cast(T, stored)


def _migrate_format_1(stored: dict[str, Any]) -> None:
    """Add the keys that format 1 did not measure, with no values."""
    stored["format"] = 2
    with suppress(KeyError, AttributeError):  # The check that follows names the damage.
        for slice_summary in stored["slices"].values():
            slice_summary.update(latency_bounds_ms=None, busiest=None, downlink_mbps=None, downlink_mbps_over_time=[])


def read_summary(folder: Path) -> Summary:
    """Return a run's summary in the current format."""
    stored = read_versioned(folder, RUN, FORMAT)
    if stored["format"] == 1:
        _migrate_format_1(stored)
    return require_structure(stored, Summary, folder / RUN.main_file)


def _read_rows(path: Path) -> "pandas.DataFrame":
    import pandas  # It is slow to import, and slim node images lack it.

    try:
        rows = pandas.read_csv(
            path,
            dtype=dict.fromkeys(_TEXT_COLUMNS, str) | dict.fromkeys(_NUMBER_COLUMNS, float),
            keep_default_na=False,  # A slice may be called NA.
            na_values={column: [""] for column in _NUMBER_COLUMNS},
        )
    except ValueError as error:
        raise InputError(f"{path}: not a run's rows: {error}") from None
    for column in (*_TEXT_COLUMNS, *_NUMBER_COLUMNS):
        if column not in rows:
            raise InputError(f"{path}: not a run's rows: it has no column {column}")
    return rows


def read(folder: str | Path) -> Results:
    """Return the results that a run stored in a folder."""
    folder = Path(folder)
    summary = read_summary(folder)
    path = folder / "requests.csv"
    rows = _read_rows(path)
    captured = summary["requests"]["captured"]
    if len(rows) != captured:
        raise InputError(f"{path}: it has {len(rows):,} rows, but the run captured {captured:,} images")
    return Results(summary, rows, folder)

"""Reads a run's folder of results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.errors import InputError
from ...common.formats import require_format
from ...common.inputs import read_bytes
from .measurements import STAGES

if TYPE_CHECKING:
    import pandas

FORMAT = 2
_TEXT = ("id", "camera", "slice", "status", "split")
_NUMBERS = ("captured_s", "latency_ms", "risk", *(f"{stage}_ms" for stage in STAGES))


def read_rows(source: Any, name: object) -> "pandas.DataFrame":
    import pandas  # only now, as it is slow

    try:
        rows = pandas.read_csv(
            source,
            dtype=dict.fromkeys(_TEXT, str) | dict.fromkeys(_NUMBERS, float),
            keep_default_na=False,  # a slice may be called NA
            na_values={column: [""] for column in _NUMBERS},
        )
    except ValueError as error:
        raise InputError(f"{name}: not a run's rows: {error}") from None
    if missing := [column for column in (*_TEXT[:-1], *_NUMBERS) if column not in rows]:
        raise InputError(f"{name}: not a run's rows: it has no column {missing[0]}")
    return rows


@dataclass(frozen=True)
class Results:
    summary: dict[str, Any]
    rows: "pandas.DataFrame"  # as in requests.csv
    folder: Path | None = None

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @cached_property
    def graded(self) -> dict[str, "pandas.DataFrame"]:
        """By slice, the rows that count in latency, with infinity for those that were not answered."""
        rows = self.rows[self.rows["status"] != "rejected"].fillna({"latency_ms": float("inf")})
        return {str(name): own for name, own in rows.groupby("slice", sort=False)}


def milliseconds(row: Mapping[str, Mapping[str, float | None]]) -> list[str]:
    """A slice's p50, p95, p99 and max, from a summary."""
    missing = "inf" if row["requests"]["unanswered"] else "-"
    return [missing if value is None else f"{value:.1f}" for value in row["latency_ms"].values()]


def megabits(row: Mapping[str, float | None]) -> list[str]:
    """Return a slice's uplink and downlink rates, from a summary."""
    return ["-" if rate is None else f"{rate:.2f}" for rate in (row["uplink_mbps"], row["downlink_mbps"])]


def read_versioned(path: Path, what: str, version: int) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(read_bytes(path, 256))
        found = stored["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path.parent}: not {what}: {error}") from None
    require_format(found, version, f"{path.parent}: its {path.name}")
    return stored


def read_summary(folder: Path) -> dict[str, Any]:
    """Return a run's summary in today's format. What an earlier format did not measure is None."""
    summary = read_versioned(folder / "summary.json", "a run's results", FORMAT)
    if summary["format"] == 1:
        summary["format"] = 2
        for row in summary["slices"].values():
            row.update(latency_bounds_ms=None, busiest=None, downlink_mbps=None, downlink_mbps_over_time=[])
    return summary


def read(folder: str | Path) -> Results:
    summary, path = read_summary(Path(folder)), Path(folder, "requests.csv")
    rows = read_rows(path, path)
    if len(rows) != (captured := summary["requests"]["captured"]):
        raise InputError(f"{path}: it has {len(rows):,} rows, but the run captured {captured:,} images")
    return Results(summary, rows, Path(folder))

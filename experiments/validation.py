"""How far the twin is from the emulator, on one scenario."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from .budgets import percentile_ms, times_of
from .folders import VALIDATION
from .records import STAGES, Run
from .reports.comparison import write_comparison
from .reports.tables import Table
from .stored import read, read_versioned

FORMAT = 1
TOLERANCES = {"p50": 0.05, "p95": 0.1}


@dataclass(frozen=True)
class Gap:
    slice: str
    stage: str  # or "latency", for all of them
    statistic: str
    images: int
    emulate_ms: float | None  # None is infinite
    simulate_ms: float | None
    gap: float | None  # as a share of the emulator's

    @property
    def close(self) -> bool:
        return self.emulate_ms == self.simulate_ms or (
            self.gap is not None and abs(self.gap) <= TOLERANCES[self.statistic]
        )


def gaps(emulated: Run, simulated: Run) -> Iterator[Gap]:
    for name in emulated.delivered:
        graded = [
            [row for row in run.requests if row.slice == name and row.status != "rejected"]
            for run in (emulated, simulated)
        ]
        for stage in (None, *STAGES) if graded[0] else ():
            for statistic in TOLERANCES:
                real, twin = (percentile_ms(times_of(rows, stage), statistic) for rows in graded)
                gap = round(twin / real - 1, 4) if real and twin is not None else None
                yield Gap(name, stage or "latency", statistic, len(graded[0]), real, twin, gap)


def _table_of(found: list[Gap]) -> Table:
    def cells(gap: Gap) -> list[str]:
        times = ("inf" if time is None else f"{time:.1f}" for time in (gap.emulate_ms, gap.simulate_ms))
        # A stage of a fraction of a millisecond has a large gap that means nothing.
        return [*times, "-" if gap.gap is None or (gap.emulate_ms or 0) < 2 else f"{gap.gap:+.1%}"]

    pairs = zip(found[::2], found[1::2], strict=True)
    rows = [[p50.slice, p50.stage, str(p50.images), *cells(p50), *cells(p95)] for p50, p95 in pairs]
    titles = [f"{statistic} {what}" for statistic in TOLERANCES for what in ("emulated", "twin", "gap")]
    return Table("The twin's gap", ["slice", "stage", "images", *titles], rows, 2, "Times are in milliseconds.")


def write_validation(folder: Path, found: list[Gap]) -> None:
    close = all(gap.close for gap in found if gap.stage == "latency")
    described = {
        "format": FORMAT,
        "within_tolerance": close,
        "tolerances": TOLERANCES,
        "gaps": list(map(asdict, found)),
    }
    (folder / VALIDATION.marker).write_text(json.dumps(described, indent=1) + "\n")


def report_validation(folder: Path, formats: Iterable[str] = ()) -> tuple[Table, Path]:
    stored = read_versioned(folder / VALIDATION.marker, VALIDATION.title, FORMAT)
    table = _table_of([Gap(**gap) for gap in stored["gaps"]])
    runs = {backend: read(folder / backend) for backend in ("emulate", "simulate")}
    return table, write_comparison(
        folder, f"{runs['emulate'].summary['name']}: emulator and twin", runs, [table], formats
    )

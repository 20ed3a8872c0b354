"""How far the twin is from the emulator, on one scenario."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .reports.comparison import write_comparison
from .reports.tables import Table, interval
from .results.confidence import Sample, Verdict, percentile_ms, worst_of
from .results.evidence import Evidence
from .results.folders import VALIDATION
from .results.measurements import STAGES, Run
from .results.reader import read, read_versioned

FORMAT = 2
TOLERANCES = {"p50": 0.05, "p95": 0.1}
BANDWIDTH_TOLERANCE = 0.03
_BATCHES = 5  # of the run, whose means tell a steady gap in bandwidth from chance


@dataclass(frozen=True)
class Gap:
    slice: str
    stage: str  # or "latency", for all of them
    statistic: str
    images: int
    emulate_ms: float | None  # None is infinite
    simulate_ms: float | None
    gap: float | None  # as a share of the emulator's
    verdict: Verdict | None  # only the whole latency is judged


@dataclass(frozen=True)
class BandwidthGap:
    slice: str
    direction: str
    emulate_mbps: float
    simulate_mbps: float
    gap: float | None
    verdict: Verdict


def _latency_verdict(real: Sample, twin: Sample, statistic: str) -> Verdict:
    if not len(real) or not len(twin):
        return "fail"  # one backend rejected every image that the other graded
    tolerance = TOLERANCES[statistic]
    real_ms, twin_ms = percentile_ms(real.times, statistic), percentile_ms(twin.times, statistic)
    if real_ms == twin_ms or (real_ms and twin_ms and abs(twin_ms / real_ms - 1) <= tolerance):
        return "pass"
    real_low, real_high = real.bounds(statistic)
    twin_low, twin_high = twin.bounds(statistic)
    if twin_low > real_high * (1 + tolerance) or twin_high < real_low * (1 - tolerance):
        return "fail"
    return "inconclusive"


def _latency_gaps(emulated: Evidence, simulated: Evidence) -> Iterator[Gap]:
    for name in emulated.run.delivered:
        groups = emulated.scenario.groups_in(name)
        for stage in (None, *STAGES):
            real, twin = emulated.sample(groups, stage), simulated.sample(groups, stage)
            for statistic in TOLERANCES if len(real) or len(twin) else ():
                real_ms, twin_ms = percentile_ms(real.times, statistic), percentile_ms(twin.times, statistic)
                gap = round(twin_ms / real_ms - 1, 4) if real_ms and twin_ms is not None else None
                verdict = None if stage else _latency_verdict(real, twin, statistic)
                yield Gap(name, stage or "latency", statistic, len(real), real_ms, twin_ms, gap, verdict)


def _bytes_under_way(run: Run, name: str, duration: float) -> int:
    """Return the bytes of a slice's images that were in the network as the run ended, and may count or not."""
    rows = (row for row in run.requests if row.slice == name and row.status == "answered")
    ends = ((row, row.stage_ends) for row in rows if row.stage_ends[0] < duration < row.stage_ends[-1])
    return sum(row.bytes_up if duration < times[1] else row.bytes_down for row, times in ends)


def _bandwidth_verdict(real: Sequence[int], twin: Sequence[int], allowed: float) -> Verdict:
    differences = np.subtract(twin, real)
    if abs(differences.sum()) <= allowed:
        return "pass"
    batches = np.array_split(differences, min(_BATCHES, len(differences)))
    _, _, low, high = interval([float(batch.mean()) * len(differences) for batch in batches])
    if low is not None and high is not None and (low > allowed or high < -allowed):
        return "fail"
    return "inconclusive"


def _bandwidth_gaps(emulated: Run, simulated: Run, duration: float) -> Iterator[BandwidthGap]:
    for name in emulated.delivered:
        directions = {
            "uplink": (emulated.delivered[name], simulated.delivered[name]),
            "downlink": (emulated.downlink[name], simulated.downlink[name]),
        }
        # The quieter direction is largely acknowledgements, so the busier one sets the scale for both.
        allowed = BANDWIDTH_TOLERANCE * max(sum(real) for real, _ in directions.values())
        allowed += max(_bytes_under_way(run, name, duration) for run in (emulated, simulated))
        for direction, (real, twin) in directions.items():
            if any(real) or any(twin):
                real_mbps, twin_mbps = (round(sum(sizes) * 8e-6 / duration, 6) for sizes in (real, twin))
                gap = round(sum(twin) / sum(real) - 1, 4) if any(real) else None
                yield BandwidthGap(name, direction, real_mbps, twin_mbps, gap, _bandwidth_verdict(real, twin, allowed))


def write_validation(folder: Path, emulated: Evidence, simulated: Evidence) -> tuple[Verdict, str]:
    """Compare the two runs. Return the verdict on the twin, and its reason."""
    latencies = list(_latency_gaps(emulated, simulated))
    bandwidths = list(_bandwidth_gaps(emulated.run, simulated.run, emulated.scenario.duration))
    verdicts = {f"{gap.slice} {gap.statistic}": gap.verdict for gap in latencies if gap.verdict}
    verdicts |= {f"{gap.slice} {gap.direction}": gap.verdict for gap in bandwidths}
    verdict = worst_of(verdicts.values())
    named = ", ".join(name for name, its_verdict in verdicts.items() if its_verdict == verdict)
    tolerance = "5% (p50), 10% (p95) and 3% (bandwidth) of the emulator"
    if not emulated.run.fidelity["trustworthy"]:
        verdict, reason = "inconclusive", "The twin was not judged, as the emulation fell behind."
    elif not verdicts:
        verdict, reason = "inconclusive", "Nothing was compared: neither backend carried an image or any traffic."
    elif verdict == "pass":
        reason = f"The twin is within {tolerance} in: {named}."
    elif verdict == "fail":
        reason = f"The twin is surely not within {tolerance} in: {named}."
    else:
        reason = f"The twin is not within {tolerance} in: {named}. A longer run would tell whether that is chance."
    described = {
        "format": FORMAT,
        "within_tolerance": verdict == "pass",
        "verdict": verdict,
        "reason": reason,
        "tolerances": TOLERANCES | {"bandwidth": BANDWIDTH_TOLERANCE},
        "gaps": [asdict(gap) for gap in latencies],
        "bandwidth_gaps": [asdict(gap) for gap in bandwidths],
    }
    (folder / VALIDATION.marker).write_text(json.dumps(described, indent=1) + "\n")
    return verdict, reason


def _read_validation(folder: Path) -> dict[str, Any]:
    """Return it in today's format."""
    stored = read_versioned(folder / VALIDATION.marker, VALIDATION.title, FORMAT)
    if stored["format"] == 1:
        stored |= {"format": 2, "bandwidth_gaps": [], "gaps": [gap | {"verdict": None} for gap in stored["gaps"]]}
    return stored


def _latency_table(found: list[Gap]) -> Table:
    def cells(gap: Gap) -> list[str]:
        times = ("inf" if time is None else f"{time:.1f}" for time in (gap.emulate_ms, gap.simulate_ms))
        # A stage of a fraction of a millisecond has a large gap that means nothing.
        return [*times, "-" if gap.gap is None or (gap.emulate_ms or 0) < 2 else f"{gap.gap:+.1%}"]

    pairs = zip(found[::2], found[1::2], strict=True)
    rows = [[p50.slice, p50.stage, str(p50.images), *cells(p50), *cells(p95)] for p50, p95 in pairs]
    header = [f"{statistic} {what}" for statistic in TOLERANCES for what in ("emulated", "twin", "gap")]
    return Table(
        "The twin's gap in latency", ["slice", "stage", "images", *header], rows, 2, "Times are in milliseconds."
    )


def _bandwidth_table(found: list[BandwidthGap]) -> Table:
    rows = []
    for one in found:
        gap = "-" if one.gap is None else f"{one.gap:+.1%}"
        rows.append([one.slice, one.direction, f"{one.emulate_mbps:.3f}", f"{one.simulate_mbps:.3f}", gap])
    header = ["slice", "direction", "emulated Mbit/s", "twin Mbit/s", "gap"]
    return Table("The twin's gap in bandwidth", header, rows, 2)


def report_validation(folder: Path, formats: Iterable[str] = ()) -> tuple[list[Table], Path]:
    stored = _read_validation(folder)
    latency = _latency_table([Gap(**gap) for gap in stored["gaps"]])
    bandwidth = _bandwidth_table([BandwidthGap(**gap) for gap in stored["bandwidth_gaps"]])
    tables = [table for table in (latency, bandwidth) if table.rows]
    runs = {backend: read(folder / backend) for backend in ("emulate", "simulate")}
    title = f"{runs['emulate'].summary['name']}: emulator and twin"
    return tables, write_comparison(folder, title, runs, tables, formats)

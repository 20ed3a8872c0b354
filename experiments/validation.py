"""Measures how far the twin is from the emulator on one scenario, and stores and reports the gaps."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot check the standard library's.

from .reports.comparison import write_comparison
from .reports.tables import Table, interval
from .results.confidence import Sample, percentile_ms, worst_of
from .results.evidence import Evidence
from .results.folders import VALIDATION
from .results.measurements import Run
from .results.reader import read, read_versioned, require_structure
from .results.schema import Verdict
from .results.summary import mean_mbps
from .scenario.stages import STAGES

FORMAT = 2
TOLERANCES = {"p50": 0.05, "p95": 0.1}
BANDWIDTH_TOLERANCE = 0.03
_BATCHES = 5  # A run is cut into this many batches, whose means tell a steady gap in bandwidth from chance.
_MIN_MS_FOR_GAP = 2  # A stage of a fraction of a millisecond has a large relative gap that means nothing.


class LatencyGap(TypedDict):
    slice: str
    stage: str  # One stage, or "latency" for all of them together.
    statistic: str
    images: int
    emulate_ms: float | None  # None is infinite.
    simulate_ms: float | None
    gap: float | None  # The twin's excess, as a share of the emulator's value.
    verdict: Verdict | None  # Only the whole latency is judged.


class BandwidthGap(TypedDict):
    slice: str
    direction: str
    emulate_mbps: float
    simulate_mbps: float
    gap: float | None
    verdict: Verdict


class _Gaps(TypedDict):
    """The part of validation.json from which the report is drawn."""

    gaps: list[LatencyGap]
    bandwidth_gaps: list[BandwidthGap]


def _latency_verdict(emulated: Sample, twin: Sample, statistic: str) -> Verdict:
    """Pass a gap within the tolerance, and fail one whose confidence bounds lie outside it."""
    if not len(emulated) or not len(twin):
        return "fail"  # One backend rejected every image that the other graded.
    tolerance = TOLERANCES[statistic]
    emulated_ms = percentile_ms(emulated.times, statistic)
    twin_ms = percentile_ms(twin.times, statistic)
    if emulated_ms == twin_ms or (emulated_ms and twin_ms and abs(twin_ms / emulated_ms - 1) <= tolerance):
        return "pass"
    emulated_low, emulated_high = emulated.bounds(statistic)
    twin_low, twin_high = twin.bounds(statistic)
    if twin_low > emulated_high * (1 + tolerance) or twin_high < emulated_low * (1 - tolerance):
        return "fail"
    return "inconclusive"


def _latency_gaps(emulated: Evidence, simulated: Evidence) -> Iterator[LatencyGap]:
    for name in emulated.run.delivered:
        groups = emulated.scenario.groups_in(name)
        for stage in (None, *STAGES):
            emulated_sample = emulated.sample(groups, stage)
            twin_sample = simulated.sample(groups, stage)
            if not len(emulated_sample) and not len(twin_sample):
                continue
            for statistic in TOLERANCES:
                emulated_ms = percentile_ms(emulated_sample.times, statistic)
                twin_ms = percentile_ms(twin_sample.times, statistic)
                yield {
                    "slice": name,
                    "stage": stage or "latency",
                    "statistic": statistic,
                    "images": len(emulated_sample),
                    "emulate_ms": emulated_ms,
                    "simulate_ms": twin_ms,
                    "gap": round(twin_ms / emulated_ms - 1, 4) if emulated_ms and twin_ms is not None else None,
                    "verdict": None if stage else _latency_verdict(emulated_sample, twin_sample, statistic),
                }


def _bytes_in_flight(run: Run, name: str, duration: float) -> int:
    """Return the bytes of a slice's images that were in the network as the run ended, and so may count or not."""
    total = 0
    for request in run.requests:
        ends = request.stage_ends
        if request.slice == name and request.status == "answered" and ends[0] < duration < ends[-1]:
            total += request.bytes_up if duration < ends[1] else request.bytes_down
    return total


def _bandwidth_verdict(emulated: Sequence[int], twin: Sequence[int], allowed: float) -> Verdict:
    """Pass a total gap of at most `allowed` bytes, and fail one whose confidence interval lies outside that."""
    differences = np.subtract(twin, emulated)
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
        allowed = BANDWIDTH_TOLERANCE * max(sum(emulated.delivered[name]), sum(emulated.downlink[name]))
        allowed += max(_bytes_in_flight(run, name, duration) for run in (emulated, simulated))
        for direction, (emulated_bins, twin_bins) in directions.items():
            if any(emulated_bins) or any(twin_bins):
                yield {
                    "slice": name,
                    "direction": direction,
                    "emulate_mbps": mean_mbps(emulated_bins, duration),
                    "simulate_mbps": mean_mbps(twin_bins, duration),
                    "gap": round(sum(twin_bins) / sum(emulated_bins) - 1, 4) if any(emulated_bins) else None,
                    "verdict": _bandwidth_verdict(emulated_bins, twin_bins, allowed),
                }


def _conclusion(verdicts: dict[str, Verdict], trustworthy: bool) -> tuple[Verdict, str]:
    """Return the verdict on the twin and its reason, from the verdict on each metric."""
    if not trustworthy:
        return "inconclusive", "The twin was not judged, as the emulation fell behind."
    if not verdicts:
        return "inconclusive", "Nothing was compared: neither backend carried an image or any traffic."
    verdict = worst_of(verdicts.values())
    metrics = ", ".join(metric for metric in verdicts if verdicts[metric] == verdict)
    within = f"within 5% (p50), 10% (p95) and 3% (bandwidth) of the emulator in: {metrics}"
    if verdict == "pass":
        return verdict, f"The twin is {within}."
    if verdict == "fail":
        return verdict, f"The twin is surely not {within}."
    return verdict, f"The twin is not {within}. A longer run would tell whether that is chance."


def write_validation(folder: Path, emulated: Evidence, simulated: Evidence) -> tuple[Verdict, str]:
    """Compare the two runs and write validation.json. Return the verdict on the twin, and its reason."""
    latencies = list(_latency_gaps(emulated, simulated))
    bandwidths = list(_bandwidth_gaps(emulated.run, simulated.run, emulated.scenario.duration))
    verdicts = {f"{gap['slice']} {gap['statistic']}": gap["verdict"] for gap in latencies if gap["verdict"]}
    verdicts |= {f"{gap['slice']} {gap['direction']}": gap["verdict"] for gap in bandwidths}
    verdict, reason = _conclusion(verdicts, emulated.run.fidelity["trustworthy"])
    validation = {
        "format": FORMAT,
        "within_tolerance": verdict == "pass",
        "verdict": verdict,
        "reason": reason,
        "tolerances": TOLERANCES | {"bandwidth": BANDWIDTH_TOLERANCE},
        "gaps": latencies,
        "bandwidth_gaps": bandwidths,
    }
    (folder / VALIDATION.main_file).write_text(json.dumps(validation, indent=1) + "\n")
    return verdict, reason


def _read_gaps(folder: Path) -> _Gaps:
    """Return a stored validation's gaps in the current format. Format 1 had no bandwidths, and judged no gap alone."""
    stored = read_versioned(folder, VALIDATION, FORMAT)
    if stored["format"] == 1:
        stored["bandwidth_gaps"] = []
        with suppress(KeyError, TypeError):  # The check that follows names the damage.
            stored["gaps"] = [gap | {"verdict": None} for gap in stored["gaps"]]
    return require_structure(stored, _Gaps, folder / VALIDATION.main_file)


def _latency_cells(gap: LatencyGap) -> list[str]:
    cells = ["inf" if time is None else f"{time:.1f}" for time in (gap["emulate_ms"], gap["simulate_ms"])]
    if gap["gap"] is None or (gap["emulate_ms"] or 0) < _MIN_MS_FOR_GAP:
        return [*cells, "-"]
    return [*cells, f"{gap['gap']:+.1%}"]


def _latency_table(gaps: list[LatencyGap]) -> Table:
    header = ["slice", "stage", "images"]
    header += [f"{statistic} {column}" for statistic in TOLERANCES for column in ("emulated", "twin", "gap")]
    rows = [
        [p50["slice"], p50["stage"], str(p50["images"]), *_latency_cells(p50), *_latency_cells(p95)]
        for p50, p95 in zip(gaps[::2], gaps[1::2], strict=True)
    ]
    return Table("The twin's gap in latency", header, rows, numbers_from=2, note="Times are in milliseconds.")


def _bandwidth_table(gaps: list[BandwidthGap]) -> Table:
    header = ["slice", "direction", "emulated Mbit/s", "twin Mbit/s", "gap"]
    rows = []
    for gap in gaps:
        share = "-" if gap["gap"] is None else f"{gap['gap']:+.1%}"
        rows.append(
            [gap["slice"], gap["direction"], f"{gap['emulate_mbps']:.3f}", f"{gap['simulate_mbps']:.3f}", share]
        )
    return Table("The twin's gap in bandwidth", header, rows, numbers_from=2)


def report_validation(folder: Path, formats: Iterable[str] = ()) -> tuple[list[Table], Path]:
    """Draw a stored validation's report. Return its tables of gaps, and the report's path."""
    stored = _read_gaps(folder)
    tables = [_latency_table(stored["gaps"]), _bandwidth_table(stored["bandwidth_gaps"])]
    tables = [table for table in tables if table.rows]
    runs = {backend: read(folder / backend) for backend in ("emulate", "simulate")}
    title = f"{runs['emulate'].summary['name']}: emulator and twin"
    return tables, write_comparison(folder, title, runs, tables, formats)

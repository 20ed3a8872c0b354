"""Writes a sweep's tables, confidence intervals and report, from its stored runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...common.tables import write_csv
from ..reports.plotting import Plot
from ..reports.report import write_findings
from ..reports.tables import Interval, Table, interval
from ..results.reader import read_summary
from ..results.schema import STATISTICS, Summary, Verdict
from ..scenario.stages import STAGES
from .plot import Values, draw_metric
from .runner import PlannedRun, read_plan

_MAX_NOTES = 10
_PLOTTED = ("p50_ms", "p95_ms")
_TITLES = {"answered_share": "share answered", "uplink_mbps": "uplink (Mbit/s)", "downlink_mbps": "downlink (Mbit/s)"}
_COUNTS = ("captured", "answered", "rejected", "unanswered")

Metric = tuple[str, str]  # The name of a slice, and of what was measured in it.
Intervals = Mapping[Metric, Mapping[Values, Interval]]  # For each metric, its interval at each point of the grid.


class SweepReport(NamedTuple):
    """What the terminal shows of a sweep's report."""

    table: Table
    caveats: list[str]
    verdicts: set[Verdict]


class _StoredRun(NamedTuple):
    planned: PlannedRun
    summary: Summary
    metrics: dict[Metric, float]

    @property
    def point(self) -> Values:
        return tuple(self.planned["values"].values())


def _metrics(summary: Summary) -> dict[Metric, float]:
    metrics: dict[Metric, float] = {}
    for name, slice_summary in summary["slices"].items():
        counts = slice_summary["requests"]
        if graded := counts["answered"] + counts["unanswered"]:
            for statistic in STATISTICS:
                latency = slice_summary["latency_ms"][statistic]
                metrics[name, f"{statistic}_ms"] = math.inf if latency is None else latency
            metrics[name, "answered_share"] = counts["answered"] / graded
            if slice_summary["mean_stage_ms"]:
                for stage in STAGES:
                    metrics[name, f"mean_{stage}_ms"] = slice_summary["mean_stage_ms"][stage]
        metrics[name, "uplink_mbps"] = slice_summary["uplink_mbps"]
        if slice_summary["downlink_mbps"] is not None:
            metrics[name, "downlink_mbps"] = slice_summary["downlink_mbps"]
    return metrics


def _title(metric: str) -> str:
    return _TITLES.get(metric) or f"{metric.removesuffix('_ms').replace('_', ' ')} (ms)"


def _write_runs(path: Path, axes: Sequence[str], runs: Sequence[_StoredRun]) -> None:
    metrics = list(dict.fromkeys(metric for run in runs for metric in run.metrics))
    header = [*axes, "seed", "verdict", *_COUNTS, *map(".".join, metrics), "run"]
    rows = (
        [
            *run.point,
            run.planned["seed"],
            run.summary["verdict"],
            *map(run.summary["requests"].get, _COUNTS),
            *map(run.metrics.get, metrics),
            run.planned["run"],
        ]
        for run in runs
    )
    write_csv(path, header, rows)


def _intervals(runs: Sequence[_StoredRun]) -> Intervals:
    """Return the confidence intervals over the seeds, from the trustworthy runs alone."""
    samples: dict[Metric, dict[Values, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.summary["fidelity"]["trustworthy"]:
            for metric, value in run.metrics.items():
                samples[metric][run.point].append(value)
    return {
        metric: {point: interval(values) for point, values in by_point.items()} for metric, by_point in samples.items()
    }


def _write_intervals(path: Path, axes: Sequence[str], intervals: Intervals) -> None:
    rows = ([*point, *metric, *by_point[point]] for metric, by_point in intervals.items() for point in by_point)
    write_csv(path, [*axes, "slice", "metric", *Interval._fields], rows)


def _table(axes: Sequence[str], runs: Sequence[_StoredRun], intervals: Intervals, shown: Sequence[Metric]) -> Table:
    """Return a table with a row for each point of the grid."""
    has_budgets = any(run.summary["budgets"] for run in runs)
    verdicts: dict[Values, list[Verdict]] = defaultdict(list)
    for run in runs:
        verdicts[run.point].append(run.summary["verdict"])
    header = list(axes)
    if has_budgets:
        header.append("runs passed")
    header += [f"{name} {_title(metric)}" for name, metric in shown]
    rows = []
    for point, point_verdicts in verdicts.items():
        row = list(point)
        if has_budgets:
            row.append(f"{point_verdicts.count('pass')} of {len(point_verdicts)}")
        row += [str(intervals[metric].get(point, "-")) for metric in shown]
        rows.append(row)
    note = "With 95% confidence intervals, where there are several seeds."
    return Table("Means over seeds", header, rows, numbers_from=len(axes), note=note)


def _caveats(runs: Sequence[_StoredRun]) -> list[str]:
    notes = list(dict.fromkeys(note for run in runs for note in run.summary["notes"]))
    caveats = [f"Note, on some runs or all: {note}." for note in notes[:_MAX_NOTES]]
    if len(notes) > _MAX_NOTES:
        caveats.append(f"The runs have {len(notes) - _MAX_NOTES} more notes.")
    if untrustworthy := sum(not run.summary["fidelity"]["trustworthy"] for run in runs):
        caveats.append(f"{untrustworthy} runs fell behind and are left out. Run the sweep again to repeat them.")
    return caveats


def report_sweep(folder: Path, formats: Iterable[str] = ()) -> SweepReport:
    """Write sweep.csv, intervals.csv and the report of the sweep in a folder."""
    plan = read_plan(folder)
    runs = []
    for planned in plan["runs"]:
        summary = read_summary(folder / planned["run"])
        runs.append(_StoredRun(planned, summary, _metrics(summary)))
    axes = list(runs[0].planned["values"])
    intervals = _intervals(runs)
    _write_runs(folder / "sweep.csv", axes, runs)
    _write_intervals(folder / "intervals.csv", axes, intervals)

    # The slices that have images are shown. If there are none, all the metrics are, which are then only rates.
    plotted = plan.get("plotted", _PLOTTED)
    shown = [(name, metric) for name, metric in intervals if metric in plotted and (name, "p50_ms") in intervals]
    shown = shown or list(intervals)
    table = _table(axes, runs, intervals, shown)
    plots = {}
    if axes:
        for name, metric in shown:
            draw = partial(draw_metric, names=axes, points=intervals[name, metric], title=_title(metric))
            plots[f"{name}-{metric}"] = Plot((5, 3.6), draw, f"{name}: {_title(metric)}")
    notes = []
    if question := plan.get("question"):
        notes.append(question)
    notes.append(f"{len(runs)} runs, backend {plan['backend']}. An arrow on top of a plot is an infinite latency.")
    caveats = _caveats(runs)
    write_findings(folder, plan["title"], notes + caveats, plots, [table], formats)
    return SweepReport(table, caveats, {run.summary["verdict"] for run in runs})

"""Draws the report that compares several runs, slice by slice."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..results.formatting import latency_cells
from ..results.reader import Results
from .figures import draw_stage_bars
from .plotting import Plot, colour, draw_latency_cdf
from .report import write_findings
from .tables import Table

_HEADER = (
    *("slice", "run", "backend", "verdict", "captured", "answered"),
    *("p50 ms", "p95 ms", "p99 ms", "max ms", "uplink Mbit/s"),
)
_PLOT_SIZE = (5, 3.2)


def comparison_table(runs: Mapping[str, Results]) -> Table:
    """Return a table with a row for each slice of each run. `runs` are keyed by their labels."""
    rows = []
    for name in dict.fromkeys(name for run in runs.values() for name in run.summary["slices"]):
        for label, run in runs.items():
            if summary := run.summary["slices"].get(name):
                counts = [str(summary["requests"]["captured"]), str(summary["requests"]["answered"])]
                numbers = [*counts, *latency_cells(summary), f"{summary['uplink_mbps']:.2f}"]
                rows.append([name, label, run.summary["backend"], run.verdict, *numbers])
    return Table("Runs", _HEADER, rows, numbers_from=4, note="An unanswered image counts as infinitely late.")


def _slice_plots(name: str, runs: Mapping[str, Results]) -> dict[str, Plot]:
    """Return the plots that compare one slice, or none if no run answered any of its images."""
    curves = {}
    means = {}
    for index, (label, run) in enumerate(runs.items()):
        if name in run.graded:
            curves[label] = run.graded[name]["latency_ms"], colour(index)
            if stages := run.summary["slices"][name]["mean_stage_ms"]:
                means[label] = stages
    if not means:
        return {}
    return {
        f"latency-{name}": Plot(_PLOT_SIZE, partial(draw_latency_cdf, curves=curves), f"{name}: latency"),
        f"stages-{name}": Plot(_PLOT_SIZE, partial(draw_stage_bars, means=means), f"{name}: stages"),
    }


def write_comparison(
    folder: Path, title: str, runs: Mapping[str, Results], tables: Sequence[Table] = (), formats: Iterable[str] = ()
) -> Path:
    """Write a report that compares the runs and also shows `tables`, and return its path."""
    plots: dict[str, Plot] = {}
    for name in dict.fromkeys(name for run in runs.values() for name in run.graded):
        plots |= _slice_plots(name, runs)
    notes = [
        f"Do not use the numbers of {label}: {'; '.join(run.summary['fidelity']['reasons'])}."
        for label, run in runs.items()
        if not run.summary["fidelity"]["trustworthy"]
    ]
    return write_findings(folder, title, notes, plots, [*tables, comparison_table(runs)], formats)

"""Sets runs side by side."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..results.reader import Results, milliseconds
from .figures import stage_bars
from .plotting import Plot, colour, distribution
from .report import write_findings
from .tables import Table


def table_of(runs: Mapping[str, Results]) -> Table:
    rows = [
        [
            name,
            label,
            run.summary["backend"],
            run.verdict,
            str(row["requests"]["captured"]),
            str(row["requests"]["answered"]),
            *milliseconds(row),
            f"{row['uplink_mbps']:.2f}",
        ]
        for name in dict.fromkeys(name for run in runs.values() for name in run.summary["slices"])
        for label, run in runs.items()
        if (row := run.summary["slices"].get(name))
    ]
    header = ["slice", "run", "backend", "verdict", "captured", "answered", "p50 ms", "p95 ms", "p99 ms", "max ms"]
    return Table("Runs", [*header, "uplink Mbit/s"], rows, 4, "An unanswered image counts as infinitely late.")


def write_comparison(
    folder: Path, title: str, runs: Mapping[str, Results], tables: Sequence[Table] = (), formats: Iterable[str] = ()
) -> Path:
    plots = {}
    for name in dict.fromkeys(name for run in runs.values() for name in run.graded):
        having = [(index, label, run) for index, (label, run) in enumerate(runs.items()) if name in run.graded]
        curves = {label: (run.graded[name]["latency_ms"], colour(index)) for index, label, run in having}
        if means := {label: row for _, label, run in having if (row := run.summary["slices"][name]["mean_stage_ms"])}:
            plots[f"latency-{name}"] = Plot((5, 3.2), partial(distribution, curves=curves), f"{name}: latency")
            plots[f"stages-{name}"] = Plot((5, 3.2), partial(stage_bars, means=means), f"{name}: stages")
    notes = [
        f"Do not use the numbers of {label}: {'; '.join(run.summary['fidelity']['reasons'])}."
        for label, run in runs.items()
        if not run.summary["fidelity"]["trustworthy"]
    ]
    return write_findings(folder, title, notes, plots, [*tables, table_of(runs)], formats)

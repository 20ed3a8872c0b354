"""Sets runs side by side, and tells a regression from chance."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...common.errors import InputError
from ..budgets import percentile_bounds
from ..stored import Results, milliseconds
from .figures import stage_bars
from .plotting import Plot, colour, distribution
from .report import write_findings
from .tables import Table

MARGIN = 0.05  # less than this is no regression, however sure
_DOUBT = 0.01  # for the answered share; two one-sided bounds at 95% that do not meet are about as strict


class Regression(NamedTuple):
    run: str
    slice: str
    metric: str
    baseline: str
    now: str


def _fewer_answered(before: Sequence[float], after: Sequence[float]) -> bool:
    from scipy.stats import fisher_exact  # slow to import, and seldom needed

    counts = [[(lost := sum(map(math.isinf, times))), len(times) - lost] for times in (after, before)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < _DOUBT)


def regressions(label: str, run: Results, baseline: Results) -> Iterator[Regression]:
    if not (common := [name for name in baseline.graded if name in run.graded]):
        raise InputError(f"{label} has no slice with images in common with the baseline")
    for name in common:
        before, after = (one.graded[name]["latency_ms"].sort_values().tolist() for one in (baseline, run))
        rows = [one.summary["slices"][name] for one in (baseline, run)]
        for index, statistic in enumerate(("p50", "p95", "p99")):
            if percentile_bounds(after, statistic)[0] > percentile_bounds(before, statistic)[1] * (1 + MARGIN):
                yield Regression(label, name, f"{statistic} ms", *(milliseconds(row)[index] for row in rows))
        if math.isinf(after[-1]) and _fewer_answered(before, after):
            shares = (f"{sum(map(math.isfinite, times)) / len(times):.1%}" for times in (before, after))
            yield Regression(label, name, "answered", *shares)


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
    titles = ["slice", "run", "backend", "verdict", "captured", "answered", "p50 ms", "p95 ms", "p99 ms", "max ms"]
    return Table("Runs", [*titles, "uplink Mbit/s"], rows, 4, "An unanswered image counts as infinitely late.")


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

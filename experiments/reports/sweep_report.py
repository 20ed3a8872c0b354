"""A sweep's tables, confidence intervals and report, from its stored runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ...common.tables import write_csv
from ..results.measurements import STAGES
from ..results.reader import read_summary
from ..sweeps.runner import read_plan
from .plotting import Plot
from .report import write_findings
from .sweep_plot import Values, draw_metric
from .tables import Interval, Table, interval

_MOST_NOTES = 10
_PLOTTED = ("p50_ms", "p95_ms")
_TITLES = {"answered_share": "share answered", "uplink_mbps": "uplink (Mbit/s)", "downlink_mbps": "downlink (Mbit/s)"}


def _metrics(summary: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], float]]:
    for name, row in summary["slices"].items():
        if graded := row["requests"]["answered"] + row["requests"]["unanswered"]:
            yield from (((name, f"{key}_ms"), math.inf if ms is None else ms) for key, ms in row["latency_ms"].items())
            yield (name, "answered_share"), row["requests"]["answered"] / graded
            yield from (
                ((name, f"mean_{stage}_ms"), row["mean_stage_ms"][stage]) for stage in STAGES if row["mean_stage_ms"]
            )
        yield (name, "uplink_mbps"), row["uplink_mbps"]
        if row["downlink_mbps"] is not None:
            yield (name, "downlink_mbps"), row["downlink_mbps"]


def _title(metric: str) -> str:
    return _TITLES.get(metric) or f"{metric.removesuffix('_ms').replace('_', ' ')} (ms)"


def report_sweep(folder: Path, formats: Iterable[str] = ()) -> tuple[Table, list[str], set[str]]:
    """Writes both tables and the report. Returns the plotted intervals, what to beware of, and the verdicts."""
    plan = read_plan(folder)
    runs = [(run, summary := read_summary(folder / run["run"]), dict(_metrics(summary))) for run in plan["runs"]]
    names, columns = list(runs[0][0]["values"]), list(dict.fromkeys(key for *_, metrics in runs for key in metrics))
    counts = ("captured", "answered", "rejected", "unanswered")
    write_csv(
        folder / "sweep.csv",
        [*names, "seed", "verdict", *counts, *map(".".join, columns), "run"],
        (
            [
                *run["values"].values(),
                run["seed"],
                summary["verdict"],
                *map(summary["requests"].get, counts),
                *map(metrics.get, columns),
                run["run"],
            ]
            for run, summary, metrics in runs
        ),
    )
    samples: dict[tuple[str, str], dict[Values, list[float]]] = defaultdict(lambda: defaultdict(list))
    verdicts: dict[Values, list[str]] = defaultdict(list)
    for run, summary, metrics in runs:
        verdicts[values := tuple(run["values"].values())].append(summary["verdict"])
        for key, value in metrics.items() if summary["fidelity"]["trustworthy"] else ():
            samples[key][values].append(value)
    found = {key: {values: interval(own) for values, own in points.items()} for key, points in samples.items()}
    rows = ([*values, *key, *one] for key, points in found.items() for values, one in points.items())
    write_csv(folder / "intervals.csv", [*names, "slice", "metric", *Interval._fields], rows)

    plotted, judged = plan.get("plotted", _PLOTTED), any(summary["budgets"] for _, summary, _ in runs)
    shown = [key for key in found if key[1] in plotted and (key[0], "p50_ms") in found] or list(found)
    cells = [
        [
            *values,
            *[f"{own.count('pass')} of {len(own)}"] * judged,
            *(str(found[key].get(values, "-")) for key in shown),
        ]
        for values, own in verdicts.items()
    ]
    header = [*names, *["runs passed"] * judged, *(f"{name} {_title(metric)}" for name, metric in shown)]
    table = Table(
        "Means over seeds", header, cells, len(names), "With 95% confidence intervals, where there are several seeds."
    )
    plots = {}
    for name, metric in shown if names else ():
        draw = partial(draw_metric, names=names, points=found[name, metric], title=_title(metric))
        plots[f"{name}-{metric}"] = Plot((5, 3.6), draw, f"{name}: {_title(metric)}")
    notes = [
        *filter(None, [plan.get("question")]),
        f"{len(runs)} runs, backend {plan['backend']}. An arrow on top of a plot is an infinite latency.",
    ]
    said = list(dict.fromkeys(note for _, summary, _ in runs for note in summary["notes"]))
    caveats = [f"Note, on some runs or all: {note}." for note in said[:_MOST_NOTES]]
    caveats += [f"The runs have {len(said) - _MOST_NOTES} more notes."] * (len(said) > _MOST_NOTES)
    if distrusted := sum(not summary["fidelity"]["trustworthy"] for _, summary, _ in runs):
        caveats.append(f"{distrusted} runs fell behind and are left out. Run the sweep again to repeat them.")
    write_findings(folder, plan["title"], notes + caveats, plots, [table], formats)
    return table, caveats, {summary["verdict"] for _, summary, _ in runs}

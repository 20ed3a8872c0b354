"""A sweep's tables, confidence intervals and plots, from its stored runs."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter
from scipy.special import stdtrit

from ..screening.batch import spreadsheet_cell
from ..topologies import units
from .plotting import Plot, colour, legend_above
from .records import STAGES
from .report import Table, write_findings
from .stored import read_summary
from .sweep import read_plan

_PLOTTED = ("p50_ms", "p95_ms")
_TITLES = {"answered_share": "share answered", "uplink_mbps": "uplink (Mbit/s)"}
_UNITS = (
    (units.TIME, "ms", 1e3),
    (units.RATE, "Mbit/s", 1e-6),
    (units.SHARE, "%", 100),
    (units.FREQUENCY, "/s", 1),
    (units.WIDTH, "MHz", 1e-6),
)
_DASHES = ("-", "--", ":", "-.")

Values = tuple[str, ...]  # one for each axis


class Interval(NamedTuple):
    seeds: int
    mean: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        digits = 1 if self.mean >= 10 else 3
        return f"{self.mean:.{digits}f}" + ("" if self.high is None else f" ± {self.high - self.mean:.{digits}f}")


def interval(samples: Sequence[float]) -> Interval:
    """Student's, at 95%, for the mean over seeds."""
    mean, count = fmean(samples), len(samples)
    if count < 2 or math.isinf(mean):
        return Interval(count, mean, None, None)
    half = float(stdtrit(count - 1, 0.975)) * stdev(samples) / math.sqrt(count)
    return Interval(count, mean, mean - half, mean + half)


def _metrics(summary: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], float]]:
    for name, row in summary["slices"].items():
        if graded := row["requests"]["answered"] + row["requests"]["unanswered"]:
            yield from (((name, f"{key}_ms"), math.inf if ms is None else ms) for key, ms in row["latency_ms"].items())
            yield (name, "answered_share"), row["requests"]["answered"] / graded
            yield from (
                ((name, f"mean_{stage}_ms"), row["mean_stage_ms"][stage]) for stage in STAGES if row["mean_stage_ms"]
            )
        yield (name, "uplink_mbps"), row["uplink_mbps"]


def write_csv(path: Path, titles: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in (titles, *rows))


def _positions(values: Sequence[str]) -> tuple[list[float], str] | None:
    """As numbers, with their unit, if all are."""
    with suppress(ValueError):
        return [float(value) for value in values], ""
    for unit, name, scale in _UNITS:
        with suppress(ValueError):
            return [unit.parse(value) * scale for value in values], f" ({name})"
    return None


def _plain_log(axis: Any, values: Sequence[float], factor: float) -> None:
    if values and min(values) > 0 and max(values) >= factor * min(values):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


def _draw(axes: Axes, names: Sequence[str], across: int, points: Mapping[Values, Interval], metric: str) -> None:
    """A line for each combination of the other axes. An arrow at the top is infinite."""
    ticks = list(dict.fromkeys(values[across] for values in points))
    numbers = _positions(ticks)
    lines: dict[Values, dict[float, Interval]] = defaultdict(dict)
    for values, found in points.items():
        index = ticks.index(values[across])
        lines[values[:across] + values[across + 1 :]][numbers[0][index] if numbers else index] = found
    others = [name for name in names if name != names[across]]
    firsts, rests = (list(dict.fromkeys(key[part] for key in lines)) for part in (slice(1), slice(1, None)))
    for number, (key, line) in enumerate(lines.items()):
        shift, shade = (
            0 if numbers else (number - (len(lines) - 1) / 2) * 0.5 / len(lines),
            colour(firsts.index(key[:1])),
        )
        x, means = [at + shift for at in sorted(line)], [line[at].mean for at in sorted(line)]
        errors = [
            (line[at].high or line[at].mean) - line[at].mean if math.isfinite(line[at].mean) else 0
            for at in sorted(line)
        ]
        label = ", ".join(
            value if value[0].isalpha() and value not in ("true", "false") else f"{name.rpartition('.')[2]} {value}"
            for name, value in zip(others, key, strict=True)
        )
        dashes = _DASHES[rests.index(key[1:]) % len(_DASHES)] if numbers else "none"
        finite = [mean if math.isfinite(mean) else math.nan for mean in means]
        axes.errorbar(
            x,
            finite,
            errors,
            color=shade,
            linestyle=dashes,
            marker="osD^"[rests.index(key[1:]) % 4],
            markersize=3.5,
            capsize=2,
            label=label or None,
        )
        beyond = [at for at, mean in zip(x, means, strict=True) if math.isinf(mean)]
        axes.plot(beyond, [1] * len(beyond), "^", color=shade, transform=axes.get_xaxis_transform(), clip_on=False)
    _plain_log(axes.yaxis, [found.mean for found in points.values() if math.isfinite(found.mean)], 15)
    if axes.get_yscale() == "linear":
        axes.set_ylim(bottom=0)
    if numbers:
        _plain_log(axes.xaxis, numbers[0], 30)
    else:
        axes.set_xticks(
            range(len(ticks)),
            ticks,
            rotation=30 * (sum(map(len, ticks)) > 40),
            ha="right" if sum(map(len, ticks)) > 40 else "center",
        )
    axes.set(xlabel=names[across] + (numbers[1] if numbers else ""), ylabel=_title(metric))
    legend_above(axes)


def _title(metric: str) -> str:
    return _TITLES.get(metric) or f"{metric.removesuffix('_ms').replace('_', ' ')} (ms)"


def report_sweep(folder: Path, formats: Iterable[str] = ()) -> tuple[Table, set[str]]:
    """Writes both tables and the report. Returns the intervals of the plotted metrics, and the runs' verdicts."""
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

    plotted = plan.get("plotted", _PLOTTED)
    shown = [key for key in found if key[1] in plotted and (key[0], "p50_ms") in found] or list(found)
    cells = [
        [*values, f"{own.count('pass')} of {len(own)}", *(str(found[key].get(values, "-")) for key in shown)]
        for values, own in verdicts.items()
    ]
    titles = [*names, "runs passed", *(f"{name} {_title(metric)}" for name, metric in shown)]
    table = Table(
        "Means over seeds", titles, cells, len(names), "With 95% confidence intervals, where there are several seeds."
    )
    numeric = [index for index in range(len(names)) if _positions([values[index] for values in verdicts])]
    across = max(
        numeric or range(len(names)), key=lambda index: (len({values[index] for values in verdicts}), index), default=0
    )
    plots = {
        "-".join(key): Plot(
            (5, 3.6),
            partial(_draw, names=names, across=across, points=found[key], metric=key[1]),
            f"{key[0]}: {_title(key[1])}",
        )
        for key in (shown if names else ())
    }
    notes = [
        *filter(None, [plan.get("question")]),
        f"{len(runs)} runs, backend {plan['backend']}. An arrow on top of a plot is an infinite latency.",
    ]
    if distrusted := sum(not summary["fidelity"]["trustworthy"] for _, summary, _ in runs):
        notes.append(f"{distrusted} runs fell behind and are left out. Run the sweep again to repeat them.")
    write_findings(folder, plan["title"], notes, plots, [table], formats)
    return table, {summary["verdict"] for _, summary, _ in runs}

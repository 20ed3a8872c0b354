"""Tells a regression from chance, and says so where the images are too few to tell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...common.errors import InputError
from .confidence import BOUNDED, Sample, Verdict, bounds_ms
from .reader import Results

MARGIN = 0.05  # less than this is no regression, however sure
_SUSPECT = 1.5  # a p50 or p95 this many times the baseline's is not passed, however unsure
_ALPHA = 0.01  # for shares; two one-sided bounds at 95% that do not meet are about as strict


class Finding(NamedTuple):
    run: str
    slice: str
    metric: str
    verdict: Verdict
    baseline: str
    now: str


def _bounds(results: Results, name: str) -> dict[str, list[float]]:
    """Return the bounds of a slice's percentiles in milliseconds."""
    stored = results.summary["slices"][name]["latency_bounds_ms"]
    if stored is None:  # the run recorded none, but its rows still show their correlation
        captured = results.graded[name]["captured_s"].to_numpy()
        latency = results.graded[name]["latency_ms"].to_numpy() / 1000
        events = [moment["at_s"] for moment in results.summary["timeline"] if moment["source"] == "event"]
        stored = bounds_ms(Sample(captured, captured + latency, latency, scheduled=events))
    return {statistic: [_or_infinity(bound) for bound in pair] for statistic, pair in stored.items()}


def _or_infinity(milliseconds: float | None) -> float:
    return math.inf if milliseconds is None else milliseconds


def _latency(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    bounds_before, bounds_after = _bounds(baseline, name), _bounds(run, name)
    for statistic in BOUNDED:
        before = _or_infinity(baseline.summary["slices"][name]["latency_ms"][statistic])
        after = _or_infinity(run.summary["slices"][name]["latency_ms"][statistic])
        _, most_before = bounds_before[statistic]
        least_after, most_after = bounds_after[statistic]
        too_few = statistic == "p50" and math.inf in (most_before, most_after)
        suspect = statistic != "p99" and after > _SUSPECT * before
        if least_after > most_before * (1 + MARGIN):
            yield Finding(label, name, f"{statistic} ms", "fail", f"{before:.1f}", f"{after:.1f}")
        elif too_few or suspect:
            yield Finding(label, name, f"{statistic} ms", "inconclusive", f"{before:.1f}", f"{after:.1f}")


def _surely_more(before: tuple[int, int], after: tuple[int, int]) -> bool:
    """Each is a count of bad images and of good ones."""
    if not after[0]:
        return False
    from scipy.stats import fisher_exact  # slow to import, and seldom needed

    return bool(fisher_exact([after, before], alternative="greater").pvalue < _ALPHA)


def _shares(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    counts = [one.summary["slices"][name]["requests"] for one in (baseline, run)]
    before, after = ((one["unanswered"], one["answered"]) for one in counts)
    if _surely_more(before, after):
        yield Finding(label, name, "answered", "fail", *(f"{good / (bad + good):.1%}" for bad, good in (before, after)))
    before, after = ((one["rejected"], one["captured"] - one["rejected"]) for one in counts)
    if _surely_more(before, after):
        yield Finding(label, name, "rejected", "fail", *(f"{bad / (bad + good):.1%}" for bad, good in (before, after)))


def _overload(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    """An overload's latency grows with the run, so a short run can look like its baseline."""
    before, after = (one.summary["slices"][name]["busiest"] for one in (baseline, run))
    if after and after["load"] > 1:
        was = f"{before['load']:.0%}" if before else "-"
        yield Finding(label, name, f"load of {after['place']}", "inconclusive", was, f"{after['load']:.0%}")


def compare_with_baseline(label: str, run: Results, baseline: Results) -> Iterator[Finding]:
    """Yield each metric that has surely regressed, and each that could not be judged."""
    slices = run.summary["slices"]
    if not any(name in slices and slices[name]["requests"]["captured"] for name in baseline.graded):
        raise InputError(f"{label} has no slice with images in common with the baseline")
    for name, rows in baseline.graded.items():
        if name in slices:
            yield from _shares(label, name, run, baseline)
        if name in run.graded:
            yield from _latency(label, name, run, baseline)
            yield from _overload(label, name, run, baseline)
        else:
            yield Finding(label, name, "images graded", "inconclusive", str(len(rows)), "0")

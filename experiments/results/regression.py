"""Compares a run with a baseline. It tells a regression from chance, and says where the images are too few to tell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...common.errors import InputError
from .confidence import BOUNDED, Sample, bounds_ms
from .reader import Results
from .schema import Verdict

_MARGIN = 0.05  # A smaller rise in latency is no regression, however certain it is.
_SUSPECT_RATIO = 1.5  # A p50 or p95 that is this many times the baseline's does not pass, however uncertain it is.
_ALPHA = 0.01  # The significance level for shares. Two one-sided 95% bounds that do not meet are about as strict.


class Finding(NamedTuple):
    """A metric that has regressed or could not be judged. The fields are the columns of the table that shows it."""

    run: str
    slice: str
    metric: str
    verdict: Verdict
    baseline: str
    now: str


def _bounds(results: Results, name: str) -> dict[str, list[float]]:
    """Return the bounds of a slice's percentiles in milliseconds."""
    stored = results.summary["slices"][name]["latency_bounds_ms"]
    if stored is None:  # Format 1 has no bounds, but its rows still show their correlation.
        captured = results.graded[name]["captured_s"].to_numpy()
        latency = results.graded[name]["latency_ms"].to_numpy() / 1000
        events = [entry["at_s"] for entry in results.summary["timeline"] if entry["source"] == "event"]
        stored = bounds_ms(Sample(captured, captured + latency, latency, scheduled=events))
    return {statistic: [_or_infinity(bound) for bound in pair] for statistic, pair in stored.items()}


def _or_infinity(milliseconds: float | None) -> float:
    return math.inf if milliseconds is None else milliseconds


def _latency(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    bounds_before = _bounds(baseline, name)
    bounds_after = _bounds(run, name)
    for statistic in BOUNDED:
        before = _or_infinity(baseline.summary["slices"][name]["latency_ms"][statistic])
        after = _or_infinity(run.summary["slices"][name]["latency_ms"][statistic])
        _, upper_before = bounds_before[statistic]
        lower_after, upper_after = bounds_after[statistic]
        too_few = statistic == "p50" and math.inf in (upper_before, upper_after)
        suspect = statistic != "p99" and after > _SUSPECT_RATIO * before
        if lower_after > upper_before * (1 + _MARGIN):
            yield Finding(label, name, f"{statistic} ms", "fail", f"{before:.1f}", f"{after:.1f}")
        elif too_few or suspect:
            yield Finding(label, name, f"{statistic} ms", "inconclusive", f"{before:.1f}", f"{after:.1f}")


class _Proportion(NamedTuple):
    bad: int
    good: int

    @property
    def total(self) -> int:
        return self.bad + self.good


def _significantly_worse(before: _Proportion, after: _Proportion) -> bool:
    """Return whether the share of bad images has risen, by Fisher's exact test."""
    if not after.bad:
        return False
    from scipy.stats import fisher_exact  # It is slow to import, and seldom needed.

    return bool(fisher_exact([after, before], alternative="greater").pvalue < _ALPHA)


def _shares(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    old = baseline.summary["slices"][name]["requests"]
    new = run.summary["slices"][name]["requests"]
    before = _Proportion(old["unanswered"], old["answered"])
    after = _Proportion(new["unanswered"], new["answered"])
    if _significantly_worse(before, after):
        shares = f"{before.good / before.total:.1%}", f"{after.good / after.total:.1%}"
        yield Finding(label, name, "answered", "fail", *shares)
    before = _Proportion(old["rejected"], old["captured"] - old["rejected"])
    after = _Proportion(new["rejected"], new["captured"] - new["rejected"])
    if _significantly_worse(before, after):
        shares = f"{before.bad / before.total:.1%}", f"{after.bad / after.total:.1%}"
        yield Finding(label, name, "rejected", "fail", *shares)


def _overload(label: str, name: str, run: Results, baseline: Results) -> Iterator[Finding]:
    """Yield a finding for an overload. Its latency grows with the run, so a short run can look like its baseline."""
    before = baseline.summary["slices"][name]["busiest"]
    after = run.summary["slices"][name]["busiest"]
    if after and after["load"] > 1:
        was = f"{before['load']:.0%}" if before else "-"
        yield Finding(label, name, f"load of {after['place']}", "inconclusive", was, f"{after['load']:.0%}")


def compare_with_baseline(label: str, run: Results, baseline: Results) -> Iterator[Finding]:
    """Yield each metric that has significantly regressed, and each that could not be judged."""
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

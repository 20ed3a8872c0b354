"""Judges budgets. A latency percentile passes or fails only at 95% confidence, whatever its distribution."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from scipy.special import bdtr, bdtrc

from ..topologies.units import RATE, SHARE, TIME
from .blame import blame
from .parts import Budget
from .records import STAGES, Request, Run
from .scenario import MAX_CAPTURES, Scenario

Verdict = Literal["pass", "fail", "inconclusive"]

_DOUBT = 0.05
_ROUNDINGS = math.floor, math.ceil


@dataclass(frozen=True)
class Judgement:
    slice: str | None
    cameras: str | None
    budget: str
    metric: str
    limit: float  # milliseconds, a share, or Mbit/s
    observed: float | None
    verdict: Verdict
    reason: str
    settling_duration_s: float | None = None  # where it is inconclusive
    stage: str | None = None  # where it fails: what took the most time,
    place: str | None = None  # and on which link, cell or node


def percentile_ms(latencies: Sequence[float], statistic: str) -> float | None:
    """The nearest rank, so it is always a latency that occurred. None when that is infinite, or there are none."""
    if not latencies:
        return None
    share = 1 if statistic == "max" else Fraction(statistic[1:]) / 100
    value = sorted(latencies)[math.ceil(share * len(latencies)) - 1]
    return round(value * 1000, 3) if math.isfinite(value) else None


def order_test(over: int, count: int, statistic: str) -> Verdict:
    """If the percentile were exactly at the limit, the number of images over it would be binomial."""
    if statistic == "max":
        return "fail" if over else "pass"
    tail = 1 - float(statistic[1:]) / 100
    if bdtr(over, count, tail) <= _DOUBT:
        return "pass"
    return "fail" if over and bdtrc(over - 1, count, tail) <= _DOUBT else "inconclusive"


def percentile_bounds(latencies: Sequence[float], statistic: str) -> tuple[float, float]:
    """Of sorted latencies: limits below the first would fail, and those from the second on would pass."""
    count = len(latencies)
    verdicts = {"fail": 0, "inconclusive": 1, "pass": 2}
    low, high = (
        bisect_left(range(count + 1), level, key=lambda within: verdicts[order_test(count - within, count, statistic)])
        for level in (1, 2)
    )
    return latencies[low - 1] if low else 0, latencies[high - 1] if 0 < high <= count else math.inf


def fewest_to_pass(statistic: str) -> int:
    return 1 if statistic == "max" else math.ceil(math.log(_DOUBT) / math.log(float(statistic[1:]) / 100))


def _images_to_settle(over: int, count: int, statistic: str) -> int | None:
    """If the same share stays over the limit."""
    images = count if over else fewest_to_pass(statistic) - 1
    while (images := images + 1 + images // 20 * bool(over)) < MAX_CAPTURES:
        if all(
            order_test(rounded(over * images / count), images, statistic) != "inconclusive" for rounded in _ROUNDINGS
        ):
            return images
    return None


def _round_up(seconds: float) -> float:
    step = 10 ** max(math.floor(math.log10(seconds)) - 1, 0)
    return float(math.ceil(seconds / step) * step)


def times_of(requests: Sequence[Request], stage: str | None) -> list[float]:
    """A stage that was not seen to end is infinite."""
    if stage is None:
        return [request.latency for request in requests]
    index = STAGES.index(stage)
    return [request.stages[index] if len(request.stage_ends) > index else math.inf for request in requests]


def graded_under(budget: Budget, scenario: Scenario, requests: Sequence[Request]) -> list[Request]:
    cameras = set(scenario.cameras_under(budget))
    return [request for request in requests if request.camera in cameras and request.status != "rejected"]


class _Judge:
    def __init__(self, budget: Budget, scenario: Scenario, run: Run) -> None:
        self._budget, self._scenario, self._run = budget, scenario, run
        self._graded = graded_under(budget, scenario, run.requests)

    def _judgement(self, title: str, metric: str, limit: float, observed: float | None) -> Judgement:
        unseen = "no gradable image was captured"
        return Judgement(
            self._budget.slice, self._budget.cameras, title, metric, limit, observed, "inconclusive", unseen
        )

    def _blamed(self, judgement: Judgement, late: Sequence[Request]) -> Judgement:
        found = blame(late, self._graded, self._scenario, self._run, self._budget.stage)
        return replace(judgement, reason=f"{judgement.reason}; {found.text}", stage=found.stage, place=found.place)

    def _undecided(self, judgement: Judgement, over: int, statistic: str) -> Judgement:
        count, fewest = len(self._graded), fewest_to_pass(statistic)
        why = f"a pass needs at least {fewest} images" if count < fewest else "too close to call"
        if (images := _images_to_settle(over, count, statistic)) is None:
            return replace(
                judgement, reason=f"{judgement.reason}; {why}, and no length of run would settle so close a case"
            )
        # Two standard deviations more, as the arrivals are random too.
        duration = _round_up(self._scenario.duration * (images + 2 * math.sqrt(images)) / count)
        advice = f"at this rate, a duration of {duration:g}s would settle it"
        return replace(judgement, reason=f"{judgement.reason}; {why}; {advice}", settling_duration_s=duration)

    def _latency(self, statistic: str, limit: float) -> Judgement:
        stage, count = self._budget.stage, len(self._graded)
        times, title = times_of(self._graded, stage), f"{stage or ''} {statistic} at most {TIME.write(limit)}".strip()
        metric = f"{stage or 'latency'}_ms.{statistic}"
        judgement = self._judgement(title, metric, round(limit * 1000, 6), percentile_ms(times, statistic))
        if not count:
            return judgement
        limit += 1e-9  # a fixed time is the difference of two clock readings, and must not fail by rounding
        late = [(request, time) for request, time in zip(self._graded, times, strict=True) if time > limit]
        verdict = order_test(len(late), count, statistic)
        judgement = replace(judgement, verdict=verdict, reason=f"{len(late)} of {count} images were over the limit")
        if verdict != "fail":
            return judgement if verdict == "pass" else self._undecided(judgement, len(late), statistic)
        regardless = sum(
            time - request.held_up * (stage not in ("uplink", "downlink")) > limit for request, time in late
        )
        if order_test(regardless, count, statistic) != "fail":
            doubt = f", but {len(late) - regardless} of them perhaps only because nodes waited for a CPU"
            return replace(judgement, verdict="inconclusive", reason=judgement.reason + doubt)
        return self._blamed(judgement, [request for request, _ in late])

    def _answered(self, least: float) -> Judgement:
        missing, count = [request for request in self._graded if request.status != "answered"], len(self._graded)
        share = (count - len(missing)) / count if count else None
        judgement = self._judgement(f"at least {SHARE.write(least)} answered", "answered", least, share)
        if share is None:
            return judgement
        judgement = replace(judgement, verdict="pass", reason=f"{count - len(missing)} of {count} images were answered")
        return judgement if share >= least else self._blamed(replace(judgement, verdict="fail"), missing)

    def _bandwidth(self, bound: str, limit: float) -> Judgement:
        budget, run = self._budget, self._run
        if budget.cameras:
            size = sum(run.delivered_by.get(camera, 0) for camera in self._scenario.cameras_under(budget))
        else:
            size = sum(run.delivered[str(budget.slice)])
        rate = size * 8 / self._scenario.duration
        title = f"uplink at {'least' if bound == 'min' else 'most'} {RATE.write(limit)}"
        judgement = self._judgement(title, f"uplink_mbps.{bound}", limit / 1e6, round(rate / 1e6, 6))
        met = rate >= limit if bound == "min" else rate <= limit
        return replace(judgement, verdict="pass" if met else "fail", reason=f"it delivered {RATE.write(rate, 4)}")

    def judgements(self) -> Iterator[Judgement]:
        budget = self._budget
        yield from (self._latency(statistic, limit) for statistic, limit in (budget.latency or {}).items())
        if budget.answered is not None:
            yield self._answered(budget.answered)
        yield from (self._bandwidth(bound, limit) for bound, limit in budget.bandwidth or () if limit is not None)


def judge(scenario: Scenario, run: Run) -> tuple[Verdict, list[Judgement]]:
    judgements = [one for budget in scenario.budgets for one in _Judge(budget, scenario, run).judgements()]
    if not run.fidelity["trustworthy"]:
        blank = {"settling_duration_s": None, "stage": None, "place": None}
        return "inconclusive", [
            replace(one, verdict="inconclusive", reason="the emulation fell behind", **blank)  # type: ignore[arg-type]
            for one in judgements
        ]
    verdicts = {judgement.verdict for judgement in judgements}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass", judgements

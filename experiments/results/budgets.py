"""Judges a run's budgets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...topologies.units import RATE, SHARE, TIME
from .bottleneck import Bottleneck, find_bottleneck
from .confidence import Sample, Verdict, fewest_to_pass, order_test, percentile_ms, worst_of
from .evidence import Evidence
from ..scenario.assumptions import missed_events
from ..scenario.workload import Budget
from .measurements import Request
from ..scenario.model import MAX_CAPTURES

MOST_REJECTED = 0.25  # of a budget's images, unless a budget allows more
_ROUNDING_SLACK = 1e-9  # a fixed time is the difference of two clock readings, and must not fail by rounding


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
    stage: str | None = None  # where it fails or is overloaded: what took the most time,
    place: str | None = None  # and on which link, cell or node

    def because(self, verdict: Verdict, reason: str) -> "Judgement":
        """Return a copy with that verdict, and one more reason."""
        return replace(self, verdict=verdict, reason=f"{self.reason}; {reason}")

    def blaming(self, verdict: Verdict, found: Bottleneck) -> "Judgement":
        return replace(self.because(verdict, found.text), stage=found.stage, place=found.place)


def _images_to_settle(over: int, count: int, spacing: float, statistic: str) -> int | None:
    """Return how many images would give a verdict, if the same share stays over the limit."""
    images = count
    while images < MAX_CAPTURES:
        images += 1 + images // 50
        late = over * images / count
        counts = math.floor(late), math.ceil(late)
        if all(order_test(one / spacing, images / spacing, statistic) != "inconclusive" for one in counts):
            return images
    return None


def _round_up(seconds: float) -> float:
    """Round up to two significant digits."""
    step = 10 ** max(math.floor(math.log10(seconds)) - 1, 0)
    return float(math.ceil(seconds / step) * step)


class _Judge:
    def __init__(self, budget: Budget, evidence: Evidence) -> None:
        self._budget = budget
        self._evidence = evidence
        self._scenario = evidence.scenario
        self._groups = evidence.scenario.groups_under(budget)
        self._graded = evidence.graded(self._groups)
        self._captured = evidence.count_captured(self._groups)
        self._rejected = self._captured - len(self._graded)

    def _judgement(self, title: str, metric: str, limit: float, observed: float | None) -> Judgement:
        unseen = "no gradable image was captured"
        budget = self._budget
        return Judgement(budget.slice, budget.cameras, title, metric, limit, observed, "inconclusive", unseen)

    def _failed(self, judgement: Judgement, late: Sequence[Request]) -> Judgement:
        return judgement.blaming("fail", find_bottleneck(late, self._graded, self._evidence, self._budget.stage))

    def _undecided(self, judgement: Judgement, sample: Sample, limit: float, statistic: str) -> Judgement:
        count = len(sample)
        spacing = sample.correlation_time(limit, statistic)
        fewest = fewest_to_pass(statistic)
        why = "too close to call"
        if count < fewest:
            why = f"a pass needs at least {fewest} images"
        elif count / spacing < fewest:
            independent = int(count / spacing)
            why = f"late images come in bursts, so these count as {independent} of the {fewest} that a pass needs"
            if busiest := self._evidence.busiest(self._groups):
                why += f" ({busiest.place} is {busiest.model.load:.0%} busy)"
        images = _images_to_settle(sample.count_over(limit), count, spacing, statistic)
        if images is None:
            return judgement.because("inconclusive", f"{why}, and no length of run would settle so close a case")
        # Two standard deviations more, as the arrivals are random too.
        duration = _round_up(self._scenario.duration * (images + 2 * math.sqrt(images)) / count)
        advice = f"{why}; at this rate, a duration of {duration:g}s would settle it"
        return replace(judgement.because("inconclusive", advice), settling_duration_s=duration)

    @cached_property
    def _overload(self) -> tuple[Verdict, Bottleneck] | None:
        """Return what an overload makes of a latency budget. It fails only if load and backlog both show it."""
        busiest = self._evidence.busiest(self._groups)
        growth = self._evidence.growing_backlog(self._groups)
        backlog = ""
        if growth:
            backlog = (
                f"the backlog was still growing as captures stopped, from {growth[1]:.0f} to {growth[2]:.0f} images"
            )
        if busiest and busiest.model.is_overloaded:
            text = f"{busiest.place} is overloaded, at {busiest.model.load:.1%} of its capacity"
            if not growth:
                return "inconclusive", Bottleneck(busiest.stage, busiest.place, f"{text}, so its backlog will grow")
            verdict: Verdict = "fail" if self._budget.stage in (None, busiest.stage) else "inconclusive"
            return verdict, Bottleneck(busiest.stage, busiest.place, f"{text}, and {backlog}")
        if not growth:
            return None
        rows = self._evidence.graded(growth[0])
        waiting = [row for row in rows if row.captured + row.latency > self._scenario.duration] or rows[-1:]
        found = find_bottleneck(waiting, rows, self._evidence, waits_only=True)
        return "inconclusive", found._replace(text=f"{backlog}; {found.text}")

    def _broken_latency(self, judgement: Judgement, sample: Sample, limit: float, statistic: str) -> Judgement:
        late = [(row, time) for row, time in zip(self._graded, sample.times.tolist(), strict=True) if time > limit]
        regardless = sum(time - row.host_delay > limit for row, time in late)
        spacing = sample.correlation_time(limit, statistic)
        if order_test(regardless / spacing, len(sample) / spacing, statistic) != "fail":
            doubt = f"{len(late) - regardless} of them were late perhaps only because nodes waited for a CPU"
            return judgement.because("inconclusive", doubt)
        judgement = self._failed(judgement, [row for row, _ in late])
        if self._overload and self._overload[0] == "fail":
            return judgement.because("fail", self._overload[1].text)
        return judgement

    def _latency(self, statistic: str, limit: float) -> Judgement:
        stage = self._budget.stage
        sample = self._evidence.sample(self._groups, stage)
        title = f"{stage or ''} {statistic} at most {TIME.write(limit)}".strip()
        metric = f"{stage or 'latency'}_ms.{statistic}"
        judgement = self._judgement(title, metric, round(limit * 1000, 6), percentile_ms(sample.times, statistic))
        if not len(sample):
            return judgement
        limit += _ROUNDING_SLACK
        verdict = sample.verdict(limit, statistic)
        reason = f"{sample.count_over(limit)} of {len(sample)} images were over the limit"
        judgement = replace(judgement, verdict=verdict, reason=reason)
        if verdict == "fail":
            return self._broken_latency(judgement, sample, limit, statistic)
        if self._overload:
            return judgement.blaming(*self._overload)
        if verdict == "inconclusive":
            return self._undecided(judgement, sample, limit, statistic)
        return judgement

    def _answered(self, least: float) -> Judgement:
        missing = [row for row in self._graded if row.status != "answered"]
        count = len(self._graded)
        share = (count - len(missing)) / count if count else None
        judgement = self._judgement(f"at least {SHARE.write(least)} answered", "answered", least, share)
        if share is None:
            return judgement
        judgement = replace(judgement, verdict="pass", reason=f"{count - len(missing)} of {count} images were answered")
        return judgement if share >= least else self._failed(judgement, missing)

    def _rejections(self, most: float) -> Judgement:
        share = self._rejected / self._captured if self._captured else None
        judgement = self._judgement(f"at most {SHARE.write(most)} rejected", "rejected", most, share)
        if share is None:
            return replace(judgement, reason="no image was captured")
        reason = f"{self._rejected} of {self._captured} images were rejected"
        return replace(judgement, verdict="pass" if share <= most else "fail", reason=reason)

    def _bandwidth(self, bound: str, limit: float) -> Judgement:
        run = self._evidence.run
        if self._budget.cameras:
            group_of = self._scenario.group_of
            size = sum(sent for name, sent in run.delivered_by.items() if group_of.get(name) == self._budget.cameras)
        else:
            size = sum(run.delivered[str(self._budget.slice)])
        rate = size * 8 / self._scenario.duration
        title = f"uplink at {'least' if bound == 'min' else 'most'} {RATE.write(limit)}"
        judgement = self._judgement(title, f"uplink_mbps.{bound}", limit / 1e6, round(rate / 1e6, 6))
        met = rate >= limit if bound == "min" else rate <= limit
        judgement = replace(judgement, verdict="pass" if met else "fail", reason=f"it delivered {RATE.write(rate, 4)}")
        if met and bound == "max" and self._graded and not any(row.status == "answered" for row in self._graded):
            return judgement.because("inconclusive", "none of its images was answered")
        return judgement

    def _limits(self) -> Iterator[Judgement]:
        budget = self._budget
        for statistic, limit in (budget.latency or {}).items():
            yield self._latency(statistic, limit)
        if budget.answered is not None:
            yield self._answered(budget.answered)
        if budget.rejected is not None:
            yield self._rejections(budget.rejected)
        for bound, rate in budget.bandwidth or ():
            if rate is not None:
                yield self._bandwidth(bound, rate)

    def _hides_rejections(self) -> bool:
        if self._rejected <= MOST_REJECTED * self._captured:
            return False
        stated = (budget for budget in self._scenario.budgets if budget.rejected is not None)
        return not set(self._groups) <= {group for budget in stated for group in self._scenario.groups_under(budget)}

    def judgements(self) -> Iterator[Judgement]:
        doubts = missed_events(self._scenario, self._evidence.run)
        if self._hides_rejections():
            counts = f"{self._rejected} of {self._captured} images were rejected, and are left out"
            doubts.append(f"{counts}: if that is expected, give the budget a `rejected` share")
        for judgement in self._limits():
            if doubts and judgement.verdict != "fail":
                judgement = replace(judgement.because("inconclusive", "; ".join(doubts)), settling_duration_s=None)
            yield judgement


def judge(evidence: Evidence) -> tuple[Verdict, list[Judgement]]:
    """Return the run's verdict, and a judgement for each limit of each budget."""
    judgements = [one for budget in evidence.scenario.budgets for one in _Judge(budget, evidence).judgements()]
    if not evidence.run.fidelity["trustworthy"]:
        reason = "the run is untrustworthy"
        return "inconclusive", [
            replace(one, verdict="inconclusive", reason=reason, settling_duration_s=None, stage=None, place=None)
            for one in judgements
        ]
    return worst_of(judgement.verdict for judgement in judgements), judgements

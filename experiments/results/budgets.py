"""Judges a run against its budgets.

A budget is a service level objective (SLO): limits on the latency, the shares of answered and rejected images, or the
bandwidth of a slice or a group of cameras. Each limit passes, fails, or is inconclusive.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ...topologies.units import RATE, SHARE, TIME
from ..scenario.assumptions import missed_events
from ..scenario.model import MAX_CAPTURES
from ..scenario.workload import Budget
from .bottleneck import Bottleneck, find_bottleneck
from .confidence import Sample, fewest_to_pass, order_test, percentile_ms, worst_of
from .evidence import Evidence
from .measurements import Request
from .schema import BudgetSummary, Verdict

# A budget cannot pass if more than this share of its images was rejected, unless some budget allows that.
MAX_REJECTED_SHARE = 0.25
_ROUNDING_SLACK = 1e-9  # A fixed time is the difference of two clock readings, and must not fail by rounding.


@dataclass(frozen=True)
class Judgement:
    """The verdict on one limit of a budget (an SLO), with its evidence."""

    slice: str | None
    cameras: str | None
    budget: str  # The limit, in words.
    metric: str
    limit: float  # In milliseconds, as a share, or in Mbit/s, like `observed`.
    observed: float | None
    verdict: Verdict
    reason: str
    settling_duration_s: float | None = None  # The duration that would decide an inconclusive verdict.
    stage: str | None = None  # After a failure or an overload, the stage that took the most time.
    place: str | None = None  # The link, cell or node at which it did.

    def with_reason(self, verdict: Verdict, reason: str) -> "Judgement":
        """Return a copy with that verdict, and one more reason."""
        return replace(self, verdict=verdict, reason=f"{self.reason}; {reason}")

    def with_bottleneck(self, verdict: Verdict, bottleneck: Bottleneck) -> "Judgement":
        """Return a copy with that verdict, which names the bottleneck."""
        return replace(self.with_reason(verdict, bottleneck.text), stage=bottleneck.stage, place=bottleneck.place)

    def summary(self) -> BudgetSummary:
        """Return the judgement as a run's summary holds it."""
        return {
            "slice": self.slice,
            "cameras": self.cameras,
            "budget": self.budget,
            "metric": self.metric,
            "limit": self.limit,
            "observed": self.observed,
            "verdict": self.verdict,
            "reason": self.reason,
            "settling_duration_s": self.settling_duration_s,
            "stage": self.stage,
            "place": self.place,
        }


class _Overload(NamedTuple):
    verdict: Verdict  # What the overload makes of a latency budget.
    bottleneck: Bottleneck


def _images_to_settle(over: int, count: int, correlation_time: float, statistic: str) -> int | None:
    """Return how many images would give a verdict, if the same share stays over the limit."""
    images = count
    while images < MAX_CAPTURES:
        images += 1 + images // 50
        late = over * images / count
        verdicts = (
            order_test(whole / correlation_time, images / correlation_time, statistic)
            for whole in (math.floor(late), math.ceil(late))
        )
        if "inconclusive" not in verdicts:
            return images
    return None


def _round_up(seconds: float) -> float:
    """Round up to two significant digits."""
    step = 10 ** max(math.floor(math.log10(seconds)) - 1, 0)
    return float(math.ceil(seconds / step) * step)


class _BudgetJudge:
    """Judges each limit of one budget."""

    def __init__(self, budget: Budget, evidence: Evidence) -> None:
        self._budget = budget
        self._evidence = evidence
        self._scenario = evidence.scenario
        self._groups = evidence.scenario.groups_under(budget)
        self._graded = evidence.graded(self._groups)
        self._captured = evidence.count_captured(self._groups)
        self._rejected = self._captured - len(self._graded)

    def _judgement(self, title: str, metric: str, limit: float, observed: float | None) -> Judgement:
        """Return the judgement of a limit as it stands if there are no images to judge."""
        reason = "no gradable image was captured"
        budget = self._budget
        return Judgement(budget.slice, budget.cameras, title, metric, limit, observed, "inconclusive", reason)

    def _failed(self, judgement: Judgement, late: Sequence[Request]) -> Judgement:
        return judgement.with_bottleneck(
            "fail", find_bottleneck(late, self._graded, self._evidence, self._budget.stage)
        )

    def _undecided(self, judgement: Judgement, sample: Sample, limit: float, statistic: str) -> Judgement:
        """Add why a latency limit is inconclusive, and the duration that would settle it."""
        count = len(sample)
        correlation_time = sample.correlation_time(limit, statistic)
        fewest = fewest_to_pass(statistic)
        why = "too close to call"
        if count < fewest:
            why = f"a pass needs at least {fewest} images"
        elif count / correlation_time < fewest:
            independent = int(count / correlation_time)
            why = f"late images come in bursts, so these count as {independent} of the {fewest} that a pass needs"
            if busiest := self._evidence.busiest(self._groups):
                why += f" ({busiest.place} is {busiest.model.load:.0%} busy)"
        images = _images_to_settle(sample.count_over(limit), count, correlation_time, statistic)
        if images is None:
            return judgement.with_reason("inconclusive", f"{why}, and no length of run would settle so close a case")
        # Add two standard deviations, as the arrivals are random too.
        duration = _round_up(self._scenario.duration * (images + 2 * math.sqrt(images)) / count)
        advice = f"{why}; at this rate, a duration of {duration:g}s would settle it"
        return replace(judgement.with_reason("inconclusive", advice), settling_duration_s=duration)

    @cached_property
    def _overload(self) -> _Overload | None:
        """The overload that affects the budget, if any. It fails the budget only if load and backlog both show it."""
        busiest = self._evidence.busiest(self._groups)
        growth = self._evidence.growing_backlog(self._groups)
        backlog = ""
        if growth:
            sizes = f"from {growth.before:.0f} to {growth.after:.0f} images"
            backlog = f"the backlog was still growing as captures stopped, {sizes}"
        if busiest and busiest.model.is_overloaded:
            text = f"{busiest.place} is overloaded, at {busiest.model.load:.1%} of its capacity"
            if not growth:
                text += ", so its backlog will grow"
                return _Overload("inconclusive", Bottleneck(busiest.stage, busiest.place, text))
            verdict: Verdict = "fail" if self._budget.stage in (None, busiest.stage) else "inconclusive"
            return _Overload(verdict, Bottleneck(busiest.stage, busiest.place, f"{text}, and {backlog}"))
        if not growth:
            return None
        rows = self._evidence.graded(growth.groups)
        waiting = [row for row in rows if row.captured + row.latency > self._scenario.duration] or rows[-1:]
        bottleneck = find_bottleneck(waiting, rows, self._evidence, waits_only=True)
        return _Overload("inconclusive", bottleneck._replace(text=f"{backlog}; {bottleneck.text}"))

    def _broken_latency(self, judgement: Judgement, sample: Sample, limit: float, statistic: str) -> Judgement:
        """Fail a latency limit, unless the host's own delays could explain the late images."""
        late = [(row, time) for row, time in zip(self._graded, sample.times.tolist(), strict=True) if time > limit]
        late_without_host_delay = sum(time - row.host_delay > limit for row, time in late)
        correlation_time = sample.correlation_time(limit, statistic)
        if order_test(late_without_host_delay / correlation_time, len(sample) / correlation_time, statistic) != "fail":
            doubt = (
                f"{len(late) - late_without_host_delay} of them were late perhaps only because nodes waited for a CPU"
            )
            return judgement.with_reason("inconclusive", doubt)
        judgement = self._failed(judgement, [row for row, _ in late])
        if self._overload and self._overload.verdict == "fail":
            return judgement.with_reason("fail", self._overload.bottleneck.text)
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
            return judgement.with_bottleneck(*self._overload)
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
        if share < least:
            return self._failed(judgement, missing)
        return judgement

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
            return judgement.with_reason("inconclusive", "none of its images was answered")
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
        """Return whether many images were rejected, although no budget on their cameras limits rejections."""
        if self._rejected <= MAX_REJECTED_SHARE * self._captured:
            return False
        covered: set[str] = set()
        for budget in self._scenario.budgets:
            if budget.rejected is not None:
                covered.update(self._scenario.groups_under(budget))
        return not covered.issuperset(self._groups)

    def judgements(self) -> Iterator[Judgement]:
        """Yield a judgement for each limit. None passes if the run left out events or many images."""
        played = {entry.at_s for entry in self._evidence.run.timeline if entry.source == "event"}
        doubts = missed_events(self._scenario, played)
        if self._hides_rejections():
            counts = f"{self._rejected} of {self._captured} images were rejected, and are left out"
            doubts.append(f"{counts}: if that is expected, give the budget a `rejected` share")
        for judgement in self._limits():
            if doubts and judgement.verdict != "fail":
                judgement = replace(judgement.with_reason("inconclusive", "; ".join(doubts)), settling_duration_s=None)
            yield judgement


def judge(evidence: Evidence) -> tuple[Verdict, list[Judgement]]:
    """Return the run's verdict, and a judgement for each limit of each budget (SLO)."""
    judgements: list[Judgement] = []
    for budget in evidence.scenario.budgets:
        judgements += _BudgetJudge(budget, evidence).judgements()
    if not evidence.run.fidelity["trustworthy"]:
        reason = "the run is untrustworthy"
        return "inconclusive", [
            replace(judgement, verdict="inconclusive", reason=reason, settling_duration_s=None, stage=None, place=None)
            for judgement in judgements
        ]
    return worst_of(judgement.verdict for judgement in judgements), judgements

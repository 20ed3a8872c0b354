"""Judges budgets. A latency percentile passes or fails only at 95% confidence, whatever its distribution."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from scipy.special import bdtr, bdtrc

from ..topologies.units import SHARE, TIME
from .records import Request
from .scenario import Budget

Verdict = Literal["pass", "fail", "inconclusive"]

_DOUBT = 0.05


@dataclass(frozen=True)
class Judgement:
    slice: str
    budget: str
    metric: str
    limit: float  # milliseconds, or a share
    observed: float | None
    verdict: Verdict
    reason: str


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


def _latency(graded: Sequence[Request], statistic: str, limit: float) -> tuple[Verdict, str]:
    over = sum(request.latency > limit for request in graded)
    verdict, reason = order_test(over, len(graded), statistic), f"{over} of {len(graded)} images were over the limit"
    if verdict == "inconclusive":
        fewest = math.ceil(math.log(_DOUBT) / math.log(float(statistic[1:]) / 100))
        why = f"a pass needs at least {fewest} images" if len(graded) < fewest else "too close to call"
        return verdict, f"{reason}; {why}"
    regardless = sum(request.latency - request.held_up > limit for request in graded)
    if verdict == "fail" and order_test(regardless, len(graded), statistic) != "fail":
        return "inconclusive", f"{reason}, but {over - regardless} of them perhaps only because nodes waited for a CPU"
    return verdict, reason


def _judge(budget: Budget, requests: Sequence[Request], trustworthy: bool) -> Iterator[Judgement]:
    graded = [request for request in requests if request.slice == budget.slice and request.status != "rejected"]
    unjudged: tuple[Verdict, str] | None = None
    if not trustworthy or not graded:
        unjudged = "inconclusive", "no gradable image was captured" if trustworthy else "the emulation fell behind"
    for statistic, limit in (budget.latency or {}).items():
        observed = percentile_ms([request.latency for request in graded], statistic)
        title, outcome = f"{statistic} at most {TIME.write(limit)}", unjudged or _latency(graded, statistic, limit)
        yield Judgement(budget.slice, title, f"latency_ms.{statistic}", round(limit * 1000, 6), observed, *outcome)
    if budget.answered is not None:
        answered = sum(request.status == "answered" for request in graded)
        share = answered / len(graded) if graded else None
        met: Verdict = "pass" if (share or 0) >= budget.answered else "fail"
        outcome = unjudged or (met, f"{answered} of {len(graded)} images were answered")
        title = f"at least {SHARE.write(budget.answered)} answered"
        yield Judgement(budget.slice, title, "answered", budget.answered, share, *outcome)


def judge(budgets: Sequence[Budget], requests: Sequence[Request], trustworthy: bool) -> tuple[Verdict, list[Judgement]]:
    judgements = [judgement for budget in budgets for judgement in _judge(budget, requests, trustworthy)]
    verdicts = {judgement.verdict for judgement in judgements}
    if "fail" in verdicts:
        return "fail", judgements
    return "pass" if trustworthy and "inconclusive" not in verdicts else "inconclusive", judgements

"""Tests a latency percentile against a limit at 95% confidence, allowing for the correlation that queues cause.

If the percentile were exactly at the limit and images were independent, the number over it would be binomial. Late
images come in bursts, so both counts are first divided by a correlation time: the images that tell as much as one
independent image would. It is the greater of what the latencies show and what the load of their queues implies.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from .queueing import QueueModel
from .schema import LatencyBounds, Statistic, Verdict

Times = NDArray[np.float64]

ALPHA = 0.05
BOUNDED: tuple[Statistic, ...] = ("p50", "p95", "p99")  # Results hold the confidence bounds of these.
# Queueing formulas are approximate and an image meets several queues, so waits are taken to be this much longer.
_WAIT_SAFETY_FACTOR = 2
# Latencies in the lowest third of the way from a quick image to the limit say nothing about the limit.
_NEAR_LIMIT = 2 / 3
_QUICK_SHARE = 0.1  # A "quick" image is one at this quantile of the latencies.


class SharedQueue(NamedTuple):
    """A queue that some of a sample's images pass through."""

    model: QueueModel
    share_of_sample: float  # The share of the sample's images that pass through the queue.
    share_of_queue: float  # The share of the queue's images that belong to the sample.


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    """Return "fail" if any verdict is that, or else "inconclusive" if any is that, or else "pass"."""
    given = set(verdicts)
    if "fail" in given:
        return "fail"
    return "inconclusive" if "inconclusive" in given else "pass"


def tail_of(statistic: str) -> float:
    """Return the share of images that may be over a percentile, such as 0.05 for `p95`."""
    return 1 - float(statistic[1:]) / 100


def percentile_ms(latencies: Sequence[float] | Times, statistic: str) -> float | None:
    """Return a percentile by nearest rank, so that it is a latency that occurred. Return None if it is not finite."""
    if not len(latencies):
        return None
    share = 1 if statistic == "max" else Fraction(statistic[1:]) / 100
    index = math.ceil(share * len(latencies)) - 1
    value = float(np.partition(latencies, index)[index])
    return round(value * 1000, 3) if math.isfinite(value) else None


def order_test(over: float, count: float, statistic: str) -> Verdict:
    """Return the binomial test's verdict on `over` late images among `count` independent ones, whole or not."""
    if statistic == "max":
        return "fail" if over else "pass"
    tail = tail_of(statistic)
    within = count - over
    if within > 0 and betainc(within, over + 1, 1 - tail) <= ALPHA:
        return "pass"
    if over > 0 and betainc(over, within + 1, tail) <= ALPHA:
        return "fail"
    return "inconclusive"


def fewest_to_pass(statistic: str) -> int:
    """Return how many independent images a pass needs when none is late."""
    if statistic == "max":
        return 1
    return math.ceil(math.log(ALPHA) / math.log(1 - tail_of(statistic)))


def integrated_autocorrelation_time(series: Times) -> float:
    """Estimate the integrated autocorrelation time of a zero-mean series, by Geyer's initial monotone sequence."""
    spectrum = np.fft.rfft(series, 1 << (2 * len(series)).bit_length())
    covariances = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series) // 2 * 2]
    if len(series) < 2 or covariances[0] < 1e-9:
        return 1
    pairs = np.minimum.accumulate(covariances.reshape(-1, 2).sum(axis=1))
    return max(float(2 * pairs.clip(0).sum() / covariances[0] - 1), 1)


@dataclass(frozen=True)
class Sample:
    """Images in the order of their capture. Times are in seconds, and infinite for one that was never answered."""

    captured: Times
    answered: Times
    times: Times  # The latencies, or the times in one stage.
    queues: Sequence[SharedQueue] = ()
    scheduled: Sequence[float] = ()  # The times at which the scenario itself changed something, in order.

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def _sorted(self) -> Times:
        return np.sort(self.times)

    def _quantile(self, share: float) -> float:
        return float(self._sorted[int(share * len(self))])

    @cached_property
    def _undisturbed(self) -> NDArray[np.bool_]:
        """A mask of the images that no scheduled change affected. Such a change is in every run, so is not chance."""
        changes = np.array([-math.inf, *self.scheduled, math.inf])
        is_caught = changes[np.searchsorted(changes, self.captured)] < self.answered
        # An image is also affected if it was captured before all that the last change caught were answered.
        last_change = changes[np.searchsorted(changes, self.captured, "right") - 1]
        finite_answers = np.where(np.isfinite(self.answered), self.answered, -math.inf)
        latest_answers = np.maximum.accumulate(np.append(-math.inf, finite_answers))
        settled = latest_answers[np.searchsorted(self.captured, last_change, "right")]
        return np.asarray(~is_caught & (self.captured >= settled))

    def _observed_correlation_time(self, limit: float) -> float:
        """Return the correlation time that the latencies near the limit show."""
        quick = self._quantile(_QUICK_SHARE)
        if quick >= limit or not self._undisturbed.any():
            return 1
        reach = _NEAR_LIMIT * (limit - quick)
        scores = self.times[self._undisturbed].clip(limit - reach, limit) / reach
        # Each period between two scheduled changes has a mean of its own.
        periods = np.searchsorted(self.scheduled, self.captured[self._undisturbed], "right")
        means = np.bincount(periods, scores) / np.bincount(periods).clip(1)
        return integrated_autocorrelation_time(scores - means[periods])

    def _queueing_correlation_time(self, limit: float, tail: float) -> float:
        """Return the correlation time that the loads of the sample's queues imply.

        A short run may miss a busy queue's long bursts altogether, but the load tells that they will come. A queue
        counts only as far as its waits could carry images over the limit.
        """
        headroom = max(limit - self._quantile(0.5), 0) / _WAIT_SAFETY_FACTOR
        causes = []
        for model, share_of_sample, share_of_queue in self.queues:
            excess = share_of_queue * (model.correlation_time(tail) - 1)
            causes.append((excess, share_of_sample * model.chance_of_waiting(headroom) / tail))
        total = 1.0
        unexplained = 1.0  # The share of the late images that no queue accounts for yet.
        for excess, explained in sorted(causes, reverse=True):
            if weight := min(explained, unexplained):
                total += weight * excess
                unexplained -= weight
        return total

    def count_over(self, limit: float) -> int:
        """Return how many images took longer than the limit."""
        return len(self) - int(np.searchsorted(self._sorted, limit, "right"))

    def correlation_time(self, limit: float, statistic: str) -> float:
        """Return how many consecutive images count as one independent image in a test against that limit."""
        if statistic == "max" or self._quantile(_QUICK_SHARE) > limit:
            return 1  # In the second case, even images that met no queue are late.
        return max(self._observed_correlation_time(limit), self._queueing_correlation_time(limit, tail_of(statistic)))

    def verdict(self, limit: float, statistic: str) -> Verdict:
        """Return whether a percentile, or the maximum, is within the limit."""
        correlation_time = self.correlation_time(limit, statistic)
        return order_test(self.count_over(limit) / correlation_time, len(self) / correlation_time, statistic)

    def bounds(self, statistic: str) -> tuple[float, float]:
        """Return the one-sided 95% bounds of a percentile. They are 0 and infinity where the images are too few."""
        count = len(self)
        estimate = self._quantile(1 - tail_of(statistic))
        correlation_time = self.correlation_time(estimate, statistic) if math.isfinite(estimate) else 1

        def verdict_with(within: int) -> Verdict:
            return order_test((count - within) / correlation_time, count / correlation_time, statistic)

        low = bisect_left(range(count + 1), True, key=lambda within: verdict_with(within) != "fail")
        high = bisect_left(range(count + 1), True, key=lambda within: verdict_with(within) == "pass")
        lower = float(self._sorted[low - 1]) if low else 0
        upper = float(self._sorted[high - 1]) if 0 < high <= count else math.inf
        return lower, upper


def bounds_ms(sample: Sample) -> LatencyBounds:
    """Return the lower and upper bound of each of BOUNDED, as results hold them: None stands for infinity."""
    if not len(sample):
        return {}
    return {
        statistic: [round(bound * 1000, 3) if math.isfinite(bound) else None for bound in sample.bounds(statistic)]
        for statistic in BOUNDED
    }

"""What BBR estimates about a path. Rates are in segments a second."""

from typing import Final

from ..constants import MSS
from .scoreboard import Scoreboard

_BANDWIDTH_ROUNDS: Final = 10
_AGGREGATION_ROUNDS: Final = 5
_POLICER_MIN_ROUNDS: Final = 4
_POLICER_MAX_ROUNDS: Final = 16
_POLICER_MIN_LOSS: Final = 50 / 256
_POLICER_RATE_TOLERANCE: Final = 500 / MSS


class MaxBandwidth:
    """The highest delivery rate of the last ten round trips, as of the last sample that it was given."""

    def __init__(self) -> None:
        self.rate = 0.0
        # These are the samples that may yet be the highest, so their rates fall as their rounds rise.
        self._rates: list[float] = []
        self._rounds: list[int] = []

    def add(self, rate: float, round_number: int) -> None:
        while self._rates and self._rates[-1] <= rate:
            self._rates.pop()
            self._rounds.pop()
        if not self._rounds or self._rounds[-1] != round_number:
            self._rates.append(rate)
            self._rounds.append(round_number)
        while self._rounds[0] < round_number - _BANDWIDTH_ROUNDS:
            self._rates.pop(0)
            self._rounds.pop(0)
        self.rate = self._rates[0]


class AckAggregation:
    """How many more segments were lately acknowledged in a burst than the bandwidth accounts for."""

    def __init__(self) -> None:
        self._extra = 0
        self._earlier_extra = 0
        self._rounds = 0
        self._epoch_start = 0.0
        self._epoch_acked = 0

    def extra(self) -> int:
        return max(self._extra, self._earlier_extra)

    def start_epoch(self, now: float) -> None:
        self._epoch_start = now
        self._epoch_acked = 0

    def start_round(self) -> None:
        self._rounds += 1
        if self._rounds == _AGGREGATION_ROUNDS:
            self._rounds = 0
            self._earlier_extra = self._extra
            self._extra = 0

    def add(self, acked: int, bandwidth: float, cwnd: int, now: float) -> None:
        expected = int(bandwidth * (now - self._epoch_start))
        if self._epoch_acked <= expected:
            self.start_epoch(now)
            expected = 0
        self._epoch_acked += acked
        self._extra = max(self._extra, min(self._epoch_acked - expected, cwnd))


class PolicerDetector:
    """Takes two lossy intervals with the same delivery rate for a token bucket, and then holds that `rate`."""

    def __init__(self, board: Scoreboard) -> None:
        self.is_policed = False
        self.rate = 0.0
        self.rounds = 0  # Since the interval began, or since the policer was found.
        self._board = board
        self._is_sampling = False
        self._started_at = 0.0
        self._delivered_before = 0
        self._lost_before = 0

    def reset(self) -> None:
        self.is_policed = False
        self.rate = 0.0
        self._is_sampling = False

    def _start_interval(self, now: float) -> None:
        self._is_sampling = True
        self.rounds = 0
        self._started_at = now
        self._delivered_before = self._board.delivered
        self._lost_before = self._board.lost

    def update(self, has_losses: bool, app_limited: bool, starts_round: bool, now: float) -> None:
        """Follow the intervals, each of which begins and ends with a loss."""
        if not self._is_sampling:
            if not has_losses:
                return
            self._start_interval(now)
        if starts_round:
            self.rounds += 1
        if app_limited or self.rounds > _POLICER_MAX_ROUNDS:
            self.reset()
            return
        if self.rounds < _POLICER_MIN_ROUNDS or not has_losses or now < self._started_at + 0.001:
            return
        delivered = self._board.delivered - self._delivered_before
        if delivered == 0 or self._board.lost - self._lost_before < _POLICER_MIN_LOSS * delivered:
            return
        rate = delivered / (now - self._started_at)
        if self.rate > 0 and abs(rate - self.rate) <= max(self.rate / 8, _POLICER_RATE_TOLERANCE):
            self.is_policed = True
            rate = (rate + self.rate) / 2
        self.rate = rate
        self._start_interval(now)

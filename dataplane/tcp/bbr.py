"""BBR version 1, which paces at its estimate of the bottleneck's bandwidth."""

import math
from collections.abc import Callable
from typing import Final

from ..constants import MSS
from .bbr_model import AckAggregation, MaxBandwidth, PolicerDetector
from .congestion import INITIAL_WINDOW, LOSS, OPEN, RECOVERY, AckSample, CongestionControl
from .rate_sampler import RateSampler
from .rtt import RttEstimator
from .scoreboard import Scoreboard

STARTUP: Final = 0
DRAIN: Final = 1
PROBE_BW: Final = 2
PROBE_RTT: Final = 3

_HIGH_GAIN: Final = 2.885
_PACING_MARGIN: Final = 0.99
_PHASES: Final = 8  # The first phase of PROBE_BW's cycle probes, the second drains, and the others cruise.
_MIN_RTT_WINDOW: Final = 10.0
_PROBE_RTT_TIME: Final = 0.2
_MIN_CWND: Final = 4
_FULL_PIPE_GROWTH: Final = 1.25
_FULL_PIPE_ROUNDS: Final = 3
_POLICED_ROUNDS: Final = 48
_MAX_AGGREGATION_TIME: Final = 0.1
_MIN_RATE_FOR_BURSTS: Final = 150_000.0  # In bytes a second.
_MAX_BURST: Final = 45


class Bbr(CongestionControl):
    def __init__(
        self,
        board: Scoreboard,
        rtt: RttEstimator,
        max_pacing_rate: float,
        sampler: RateSampler,
        random: Callable[[], float],
    ) -> None:
        super().__init__(board, rtt, max_pacing_rate)
        self.mode = STARTUP
        self.min_rtt = math.inf
        self._sampler = sampler
        self._random = random
        self._max_bandwidth = MaxBandwidth()
        self._aggregation = AckAggregation()
        self._policer = PolicerDetector(board)
        self._has_seen_rtt = False
        self._min_rtt_at = math.inf
        self._round = 0
        self._round_end = 0  # A round ends with the delivery of a segment that was sent after so many deliveries.
        self._starts_round = False
        self._pacing_gain = _HIGH_GAIN
        self._cwnd_gain = _HIGH_GAIN
        self._is_pipe_full = False
        self._full_bandwidth = 0.0
        self._rounds_without_growth = 0
        self._phase = 0
        self._phase_start = 0.0
        self._is_restarting = False
        self._probe_rtt_end = math.inf
        self._probe_rtt_round_done = False
        self._prior_cwnd = 0
        self._prior_state = OPEN
        self._conserves_packets = False

    def bandwidth(self) -> float:
        """Return the estimate in segments a second."""
        return self._policer.rate if self._policer.is_policed else self._max_bandwidth.rate

    def min_burst(self) -> int:
        return 1 if self.pacing_rate < _MIN_RATE_FOR_BURSTS else 2

    def renew_min_rtt(self, now: float) -> None:
        self._min_rtt_at = now

    def _burst(self) -> int:
        """Return the segments of about a millisecond."""
        return max(int(min(self.pacing_rate / 1024 / MSS, float(_MAX_BURST))), self.min_burst())

    def _target_window(self, bandwidth: float, gain: float, extra: int) -> int:
        """Return a multiple of the bandwidth-delay product, with room for bursts and delayed ACKs."""
        window = INITIAL_WINDOW if self.min_rtt == math.inf else math.ceil(bandwidth * self.min_rtt * gain)
        window += extra + 3 * self._burst()
        window += window & 1
        if self.mode == PROBE_BW and self._phase == 0:
            window += 2
        return window

    def _in_network_at_next_send(self, in_flight: int, now: float) -> int:
        if self._pacing_gain > 1:
            in_flight += self._burst()
        return in_flight - int(self.bandwidth() * max(self.next_send_at - now, 0.0))

    def _set_pacing_rate(self, gain: float) -> None:
        if not self._has_seen_rtt:
            if self.rtt.srtt == 0:
                return
            self._has_seen_rtt = True
            first_rate = _HIGH_GAIN * _PACING_MARGIN * MSS * INITIAL_WINDOW / self.rtt.srtt
            self.pacing_rate = min(first_rate, self.max_pacing_rate)
        rate = min(gain * _PACING_MARGIN * MSS * self.bandwidth(), self.max_pacing_rate)
        if rate > self.pacing_rate or (self._is_pipe_full and rate > 0):
            self.pacing_rate = rate

    def _mark_app_limited(self) -> None:
        self._sampler.app_limited_until = max(self.board.delivered + self.board.in_flight(), 1)

    def on_write(self, has_unsent: bool, now: float) -> None:
        board = self.board
        if not has_unsent and board.in_flight() < self.cwnd and board.lost_out <= board.retrans_out:
            self._mark_app_limited()

    def on_transmit_start(self, now: float) -> None:
        if self._sampler.app_limited_until == 0:
            return
        self._is_restarting = True
        self._aggregation.start_epoch(now)
        if self.mode == PROBE_BW:
            self._set_pacing_rate(1.0)
        elif self.mode == PROBE_RTT:
            self._end_probe_rtt_if_due(now)

    def on_sent(self, segments: int, is_new: bool, has_unsent: bool, now: float) -> None:
        """BBR does not validate its window."""

    def on_rtt(self, rtt: float, now: float) -> None:
        """BBR takes the RTT with the rest of the ACK."""

    def on_ack(self, ack: AckSample, now: float) -> None:
        self._sampler.finish_sample(self.board.delivered, self.rtt.min_rtt, now)
        self._starts_round = False
        if self._sampler.rate >= 0:
            self._update_bandwidth(ack, now)
        if self.mode == PROBE_BW and self._is_phase_over(ack, now):
            self._phase = (self._phase + 1) % _PHASES
            self._phase_start = now
        if self._starts_round and not self._is_pipe_full and not self._sampler.app_limited:
            self._check_full_pipe()
        if self.mode == STARTUP and self._is_pipe_full:
            self.mode = DRAIN
        if self.mode == DRAIN and self._is_drained(self.board.in_flight(), now):
            self._start_probe_bw(now)
        self._update_min_rtt(ack, now)
        self._update_gains()
        self._set_pacing_rate(self._pacing_gain)
        if ack.delivered > 0:
            self._set_cwnd(ack)
        if self.mode == PROBE_RTT:
            self.cwnd = min(self.cwnd, _MIN_CWND)

    def _update_bandwidth(self, ack: AckSample, now: float) -> None:
        sampler = self._sampler
        if sampler.prior_delivered >= self._round_end:
            self._round_end = self.board.delivered
            self._round += 1
            self._starts_round = True
            self._conserves_packets = False
            self._aggregation.start_round()
        self._watch_for_policer(ack.losses > 0, sampler.app_limited, now)
        if not sampler.app_limited or sampler.rate >= self._max_bandwidth.rate:
            self._max_bandwidth.add(sampler.rate, self._round)
        self._aggregation.add(ack.delivered, self.bandwidth(), self.cwnd, now)

    def _watch_for_policer(self, has_losses: bool, app_limited: bool, now: float) -> None:
        policer = self._policer
        if not policer.is_policed:
            policer.update(has_losses, app_limited, self._starts_round, now)
        elif self.mode == PROBE_BW and self._starts_round:
            policer.rounds += 1
            if policer.rounds >= _POLICED_ROUNDS:
                policer.reset()
                self._start_probe_bw(now)

    def _is_drained(self, in_flight: int, now: float) -> bool:
        return self._in_network_at_next_send(in_flight, now) <= self._target_window(self._max_bandwidth.rate, 1.0, 0)

    def _is_phase_over(self, ack: AckSample, now: float) -> bool:
        has_lasted = self._sampler.delivered_at - self._phase_start > self.min_rtt
        if self._pacing_gain == 1:
            return has_lasted
        if self._pacing_gain < 1:
            return has_lasted or self._is_drained(ack.prior_in_flight, now)
        target = self._target_window(self._max_bandwidth.rate, self._pacing_gain, 0)
        return has_lasted and (ack.losses > 0 or self._in_network_at_next_send(ack.prior_in_flight, now) >= target)

    def _check_full_pipe(self) -> None:
        if self._max_bandwidth.rate >= _FULL_PIPE_GROWTH * self._full_bandwidth:
            self._full_bandwidth = self._max_bandwidth.rate
            self._rounds_without_growth = 0
        else:
            self._rounds_without_growth += 1
            self._is_pipe_full = self._rounds_without_growth >= _FULL_PIPE_ROUNDS

    def _start_probe_bw(self, now: float) -> None:
        """Begin the cycle at random, but not in the phase that drains."""
        self.mode = PROBE_BW
        self._phase = (_PHASES - int(self._random() * (_PHASES - 1))) % _PHASES
        self._phase_start = now

    def _update_min_rtt(self, ack: AckSample, now: float) -> None:
        has_expired = now > self._min_rtt_at + _MIN_RTT_WINDOW
        if ack.rtt >= 0 and (ack.rtt < self.min_rtt or (has_expired and not ack.may_be_delayed)):
            self.min_rtt = ack.rtt
            self._min_rtt_at = now
        if has_expired and not self._is_restarting and self.mode != PROBE_RTT:
            self.mode = PROBE_RTT
            self._save_cwnd()
            self._probe_rtt_end = math.inf
        if self.mode == PROBE_RTT:
            self._probe_rtt(now)
        if ack.delivered > 0:
            self._is_restarting = False

    def _probe_rtt(self, now: float) -> None:
        """Hold the flight at its minimum for 200 ms and a round trip."""
        self._mark_app_limited()
        if self._probe_rtt_end == math.inf:
            if self.board.in_flight() <= _MIN_CWND:
                self._probe_rtt_end = now + _PROBE_RTT_TIME
                self._probe_rtt_round_done = False
                self._round_end = self.board.delivered
        elif self._starts_round or self._probe_rtt_round_done:
            self._probe_rtt_round_done = True
            self._end_probe_rtt_if_due(now)

    def _end_probe_rtt_if_due(self, now: float) -> None:
        if now <= self._probe_rtt_end:
            return
        self._min_rtt_at = now
        self.cwnd = max(self.cwnd, self._prior_cwnd)
        if self._is_pipe_full:
            self._start_probe_bw(now)
        else:
            self.mode = STARTUP

    def _update_gains(self) -> None:
        self._pacing_gain = 1.0
        self._cwnd_gain = _HIGH_GAIN
        if self.mode == STARTUP:
            self._pacing_gain = _HIGH_GAIN
        elif self.mode == DRAIN:
            self._pacing_gain = 1 / _HIGH_GAIN
        elif self.mode == PROBE_RTT:
            self._cwnd_gain = 1.0
        else:
            self._cwnd_gain = 2.0
            if self._phase < 2 and not self._policer.is_policed:
                self._pacing_gain = 1.25 if self._phase == 0 else 0.75

    def _set_cwnd(self, ack: AckSample) -> None:
        """Conserve packets for the first round of a recovery, and otherwise move towards the target."""
        conserving = self.board.in_flight() + ack.delivered
        cwnd = max(self.cwnd - ack.losses, 1)
        if self.state == RECOVERY and self._prior_state != RECOVERY:
            self._conserves_packets = True
            self._round_end = self.board.delivered
            cwnd = conserving
        elif self.state < RECOVERY <= self._prior_state:
            self._conserves_packets = False
            cwnd = max(cwnd, self._prior_cwnd)
        self._prior_state = self.state
        if self._conserves_packets:
            self.cwnd = max(cwnd, conserving)
            return
        bandwidth = self.bandwidth()
        if self._is_pipe_full:
            extra = min(self._aggregation.extra(), int(bandwidth * _MAX_AGGREGATION_TIME))
            cwnd = min(cwnd + ack.delivered, self._target_window(bandwidth, self._cwnd_gain, extra))
        elif cwnd < self._target_window(bandwidth, self._cwnd_gain, 0) or self.board.delivered < INITIAL_WINDOW:
            cwnd += ack.delivered
        self.cwnd = max(cwnd, _MIN_CWND)

    def _save_cwnd(self) -> None:
        if self._prior_state < RECOVERY and self.mode != PROBE_RTT:
            self._prior_cwnd = self.cwnd
        else:
            self._prior_cwnd = max(self._prior_cwnd, self.cwnd)

    def begin_reduction(self) -> None:
        self._save_cwnd()

    def end_reduction(self, now: float) -> None:
        """The next ACK restores the window."""

    def on_late_loss(self, losses: int) -> None:
        """The next ACK sets the window."""

    def on_timeout(self, now: float) -> None:
        self._prior_state = LOSS
        self._full_bandwidth = 0.0
        self._starts_round = True
        self._watch_for_policer(True, False, self._sampler.delivered_at)

    def undo(self, now: float) -> None:
        self._full_bandwidth = 0.0
        self._rounds_without_growth = 0
        self._policer.reset()

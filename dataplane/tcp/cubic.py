"""CUBIC (RFC 9438) with HyStart, proportional rate reduction (RFC 6937) and window validation (RFC 2861)."""

import math
from typing import Final

from ..constants import MSS
from .congestion import INITIAL_WINDOW, OPEN, RECOVERY, AckSample, CongestionControl
from .rtt import JIFFY, RttEstimator
from .scoreboard import Scoreboard

_BETA: Final = 717 / 1024
_C: Final = 0.4
_RENO_ACKS_PER_WINDOW: Final = 15 / 8  # Reno grows as fast as CUBIC's beta allows at one segment in so many windows.
_RECOMPUTE_INTERVAL: Final = 1 / 32
_HYSTART_LOW_WINDOW: Final = 16
_HYSTART_MIN_SAMPLES: Final = 8
_HYSTART_ACK_GAP: Final = 0.002  # ACKs that are at most this far apart make a train.
_HYSTART_ACK_DELAY: Final = 0.001  # Linux allows this much for offloading, at any rate under 2 Gbit/s.
_HYSTART_MIN_RISE: Final = 0.004
_HYSTART_MAX_RISE: Final = 0.016


class HyStart:
    """Finds the end of slow start before a loss does: by a train of ACKs that fills half an RTT, or by a rising RTT."""

    def __init__(self) -> None:
        self.found = False  # It does so only once, until a timeout.
        self._round_end = 0
        self._round_start = 0.0
        self._last_ack_at = 0.0
        self._round_min_rtt = math.inf
        self._samples = 0

    def start_round(self, snd_nxt: int, now: float) -> None:
        self._round_end = snd_nxt
        self._round_start = now
        self._last_ack_at = now
        self._round_min_rtt = math.inf
        self._samples = 0

    def update(self, control: CongestionControl, rtt: float, min_rtt: float, now: float) -> None:
        if control.board.snd_una > self._round_end:
            self.start_round(control.board.snd_nxt, now)
        if control.cwnd < _HYSTART_LOW_WINDOW:
            return
        if now - self._last_ack_at <= _HYSTART_ACK_GAP:
            self._last_ack_at = now
            longest_train = min_rtt + _HYSTART_ACK_DELAY
            if control.max_pacing_rate == math.inf:  # Pacing alone would spread the ACKs over half an RTT.
                longest_train /= 2
            if now - self._round_start > longest_train:
                self.found = True
        self._round_min_rtt = min(self._round_min_rtt, rtt)
        if self._samples < _HYSTART_MIN_SAMPLES:
            self._samples += 1
        elif self._round_min_rtt > min_rtt + min(max(min_rtt / 8, _HYSTART_MIN_RISE), _HYSTART_MAX_RISE):
            self.found = True


class CubicCurve:
    """The growth of the window in congestion avoidance."""

    def __init__(self) -> None:
        self.epoch_start = math.inf  # This is infinite until the window first grows after a loss.
        self.w_max = 0
        self.min_rtt = math.inf
        self._origin = 0
        self._k = 0.0
        self._acks_per_segment = 0
        self._computed_for = 0
        self._computed_at = -math.inf
        self._reno_cwnd = 0
        self._reno_acks = 0

    def on_loss(self, cwnd: int) -> None:
        self.epoch_start = math.inf
        if cwnd < self.w_max:  # This is fast convergence, which yields to a new flow.
            self.w_max = int(cwnd * (1 + _BETA) / 2)
        else:
            self.w_max = cwnd

    def acks_per_segment(self, cwnd: int, acked: int, now: float) -> int:
        """Return the number of segments that must be acknowledged for the window to grow by one."""
        self._reno_acks += acked
        if cwnd == self._computed_for and now - self._computed_at <= _RECOMPUTE_INTERVAL:
            return self._acks_per_segment
        if self.epoch_start == math.inf:
            self.epoch_start = now
            self._reno_acks = acked
            self._reno_cwnd = cwnd
            self._origin = max(self.w_max, cwnd)
            self._k = math.pow((self._origin - cwnd) / _C, 1 / 3)
            self._follow_curve(cwnd, now)
        elif now - self._computed_at >= JIFFY:
            self._follow_curve(cwnd, now)
        acks_per_reno_segment = max(int(cwnd * _RENO_ACKS_PER_WINDOW), 1)
        while self._reno_acks > acks_per_reno_segment:
            self._reno_acks -= acks_per_reno_segment
            self._reno_cwnd += 1
        if self._reno_cwnd > cwnd:
            self._acks_per_segment = min(self._acks_per_segment, cwnd // (self._reno_cwnd - cwnd))
        self._acks_per_segment = max(self._acks_per_segment, 2)
        return self._acks_per_segment

    def _follow_curve(self, cwnd: int, now: float) -> None:
        self._computed_for = cwnd
        self._computed_at = now
        time = now - self.epoch_start - self._k
        if self.min_rtt < math.inf:
            time += self.min_rtt
        target = self._origin + int(_C * time * time * time)
        self._acks_per_segment = cwnd // (target - cwnd) if target > cwnd else 100 * cwnd
        if self.w_max == 0:  # Before any loss, the window grows by at least 5% in a round trip.
            self._acks_per_segment = min(self._acks_per_segment, 20)


class Cubic(CongestionControl):
    def __init__(self, board: Scoreboard, rtt: RttEstimator, max_pacing_rate: float) -> None:
        super().__init__(board, rtt, max_pacing_rate)
        self._curve = CubicCurve()
        self._hystart = HyStart()
        self._acked_toward_growth = 0
        self._prior_cwnd = 0
        self._prior_ssthresh = 0
        self._prr_delivered = 0
        self._prr_out = 0
        # These say how much of the window was used in the last round trip, and since it was last full.
        self._was_full = False
        self._max_packets_out = 0
        self._usage_round_end = 0
        self._cwnd_used = 0
        self._cwnd_used_since = -math.inf

    def _current_ssthresh(self) -> int:
        """Return a threshold that remembers most of the present window."""
        if self.state == RECOVERY:
            return self.ssthresh
        return max(self.ssthresh, (self.cwnd >> 1) + (self.cwnd >> 2))

    def on_write(self, has_unsent: bool, now: float) -> None:
        """After idleness, halve the window for each RTO beyond the first, down to the initial window."""
        idle = now - self.last_sent_at
        if self.board.packets_out() > 0 or idle <= self.rtt.rto:
            return
        self.ssthresh = self._current_ssthresh()
        restart_window = min(INITIAL_WINDOW, self.cwnd)
        while idle > self.rtt.rto and self.cwnd > restart_window:
            idle -= self.rtt.rto
            self.cwnd = max(self.cwnd >> 1, restart_window)
        self._cwnd_used = 0
        self._cwnd_used_since = now

    def on_transmit_start(self, now: float) -> None:
        """Keep idle time out of the curve."""
        curve = self._curve
        if curve.epoch_start < math.inf:
            curve.epoch_start = min(curve.epoch_start + now - self.last_sent_at, now)

    def _is_cwnd_limited(self) -> bool:
        return self._was_full or (self.cwnd < self.ssthresh and self.cwnd < 2 * self._max_packets_out)

    def on_sent(self, segments: int, is_new: bool, has_unsent: bool, now: float) -> None:
        self._prr_out += segments
        board = self.board
        is_full = board.in_flight() >= self.cwnd
        if not is_new or (segments == 0 and not is_full):
            return
        packets_out = board.packets_out()
        if (
            is_full
            or board.snd_una >= self._usage_round_end
            or (not self._was_full and packets_out > self._max_packets_out)
        ):
            self._was_full = is_full
            self._max_packets_out = packets_out
            self._usage_round_end = board.snd_nxt
        if self._is_cwnd_limited():
            self._cwnd_used = 0
            self._cwnd_used_since = now
            return
        self._cwnd_used = max(self._cwnd_used, packets_out)
        if now - self._cwnd_used_since >= self.rtt.rto:
            self._cwnd_used_since = now
            if self.state == OPEN and not has_unsent:
                self._shrink_unused_window()

    def _shrink_unused_window(self) -> None:
        used = max(self._cwnd_used, INITIAL_WINDOW)
        if used < self.cwnd:
            self.ssthresh = self._current_ssthresh()
            self.cwnd = (self.cwnd + used) >> 1
        self._cwnd_used = 0

    def on_rtt(self, rtt: float, now: float) -> None:
        curve = self._curve
        if curve.epoch_start <= now < curve.epoch_start + 1:  # Samples soon after a recovery are not trusted.
            return
        if rtt < curve.min_rtt:
            curve.min_rtt = rtt
        if self.cwnd < self.ssthresh and not self._hystart.found:
            self._hystart.update(self, rtt, curve.min_rtt, now)
            if self._hystart.found:
                self.ssthresh = self.cwnd

    def on_ack(self, ack: AckSample, now: float) -> None:
        if self.state == RECOVERY:
            self._reduce(ack.delivered, ack.advanced and ack.losses == 0)
        elif ack.advanced and self._is_cwnd_limited():
            self._grow(ack.delivered, now)
        if self.max_pacing_rate < math.inf and self.rtt.srtt > 0:
            gain = 2.0 if 2 * self.cwnd < self.ssthresh else 1.2
            rate = gain * MSS * max(self.cwnd, self.board.packets_out()) / self.rtt.srtt
            self.pacing_rate = min(rate, self.max_pacing_rate)

    def _grow(self, acked: int, now: float) -> None:
        if self.cwnd < self.ssthresh:
            growth = min(acked, self.ssthresh - self.cwnd)
            self.cwnd += growth
            acked -= growth
            if acked == 0:
                return
        needed = self._curve.acks_per_segment(self.cwnd, acked, now)
        if self._acked_toward_growth >= needed:  # Credit from a slower part of the curve is worth one segment.
            self._acked_toward_growth = 0
            self.cwnd += 1
        self._acked_toward_growth += acked
        while self._acked_toward_growth >= needed:
            self._acked_toward_growth -= needed
            self.cwnd += 1

    def _reduce(self, delivered: int, is_making_progress: bool) -> None:
        """Set the window so that the flight falls to `ssthresh` in step with deliveries, or climbs back to it."""
        if delivered <= 0:
            return
        self._prr_delivered += delivered
        in_flight = self.board.in_flight()
        if in_flight > self.ssthresh:
            allowed = math.ceil(self.ssthresh * self._prr_delivered / self._prior_cwnd) - self._prr_out
        else:
            allowed = max(self._prr_delivered - self._prr_out, delivered)
            if is_making_progress:
                allowed += 1
            allowed = min(allowed, self.ssthresh - in_flight)
        least = 1 if self._prr_out == 0 else 0  # The first retransmission goes at once.
        self.cwnd = in_flight + max(allowed, least)

    def begin_reduction(self) -> None:
        self._prior_cwnd = self.cwnd
        self._prior_ssthresh = self._current_ssthresh()
        self._prr_delivered = 0
        self._prr_out = 0
        self._acked_toward_growth = 0
        self._curve.on_loss(self.cwnd)
        self.ssthresh = max(int(self.cwnd * _BETA), 2)

    def end_reduction(self, now: float) -> None:
        self.cwnd = self.ssthresh
        self._cwnd_used_since = now

    def on_late_loss(self, losses: int) -> None:
        self._reduce(1, False)

    def on_timeout(self, now: float) -> None:
        self._acked_toward_growth = 0
        self._cwnd_used_since = now
        self._curve = CubicCurve()
        self._hystart.found = False
        self._hystart.start_round(self.board.snd_nxt, now)

    def undo(self, now: float) -> None:
        self.cwnd = max(self.cwnd, self._prior_cwnd)
        self.ssthresh = max(self.ssthresh, self._prior_ssthresh)
        self._cwnd_used_since = now

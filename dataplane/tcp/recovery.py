"""The sender's states of loss recovery: when an episode begins and ends, and when it turns out to be spurious."""

import math

from .congestion import DISORDER, LOSS, OPEN, RECOVERY, CongestionControl
from .rtt import RttEstimator
from .scoreboard import DUP_THRESH, Scoreboard
from .segment import NONE, TcpPacket


class Recovery:
    """Moves `control.state` on, by ACKs and timers. It marks segments as lost, and the sender retransmits them."""

    def __init__(self, board: Scoreboard, rtt: RttEstimator, control: CongestionControl) -> None:
        self.probe_end = NONE  # While a tail loss probe is unanswered, this is what `snd_nxt` was then.
        self._board = board
        self._rtt = rtt
        self._control = control
        self._probe_was_retransmission = False
        self._episode_start = NONE  # This is `snd_una` at the start of an episode that may yet be undone.
        self._episode_end = 0
        self._unconfirmed = 0  # The episode's retransmissions that no D-SACK has shown to be needless.
        self._first_retransmitted_at = math.inf
        self._timeouts = 0  # Since `snd_una` last moved.
        self._suspects_timeout = False  # Whether F-RTO (RFC 5682) may yet find the timeout spurious.

    def on_retransmit(self, now: float) -> None:
        self._unconfirmed += 1
        self._first_retransmitted_at = min(self._first_retransmitted_at, now)

    def on_probe(self, is_retransmission: bool) -> None:
        self.probe_end = self._board.snd_nxt
        self._probe_was_retransmission = is_retransmission

    def review_probe(self, ack: TcpPacket, now: float) -> None:
        """Reduce the window if a tail loss probe has repaired a loss, which shows in its drawing no D-SACK."""
        if ack.ack < self.probe_end:
            return
        if not self._probe_was_retransmission or ack.dsack == self.probe_end - 1:
            self.probe_end = NONE
        elif ack.ack > self.probe_end:
            self.probe_end = NONE
            self._control.begin_reduction()
            self._control.end_reduction(now)

    def on_ack(self, ack: TcpPacket, advanced: bool, now: float) -> float:
        """Review an ACK that is not plainly in order. Return the time until RACK must look again, or 0."""
        control = self._control
        if advanced:
            self._timeouts = 0
        if self._episode_start != NONE:
            self._undo_if_spurious(ack, advanced, now)
        if control.state >= RECOVERY and self._board.snd_una >= self._episode_end:
            if control.state == RECOVERY and self._episode_start != NONE:
                control.end_reduction(now)
            control.state = OPEN
        in_flight_before = self._board.retrans_out
        wait = self._detect_losses(now)
        if control.state < RECOVERY:
            if self._board.lost_out > 0:
                self._enter_recovery()
            else:
                control.state = DISORDER if self._board.sacked_out > 0 else OPEN
        elif control.state == LOSS and self._board.retrans_out < in_flight_before:
            self._enter_recovery()  # A retransmission was lost too.
        return wait

    def _undo_if_spurious(self, ack: TcpPacket, advanced: bool, now: float) -> None:
        """Undo an episode if all its retransmissions came twice, or if the ACK shows that the originals arrived."""
        board = self._board
        state = self._control.state
        is_spurious = False
        if ack.dsack >= self._episode_start:
            self._unconfirmed -= 1
            is_spurious = self._unconfirmed == 0
        if state >= RECOVERY and advanced and ack.echo < self._first_retransmitted_at:  # This is Eifel (RFC 3522).
            if state == RECOVERY:
                board.reordering_seen = True
            is_spurious = is_spurious or state == LOSS or board.retrans_out == 0
        if state == LOSS and self._suspects_timeout:
            if NONE < board.lowest_original < self._episode_end:
                is_spurious = True
            elif advanced:
                self._suspects_timeout = False
        if is_spurious:
            self._episode_start = NONE
            self._control.undo(now)
            board.undo_losses()
            self._control.state = OPEN

    def _detect_losses(self, now: float) -> float:
        board = self._board
        window = min(self._rtt.min_rtt / 4, self._rtt.srtt)
        if not board.reordering_seen and (self._control.state >= RECOVERY or board.sacked_out >= DUP_THRESH):
            window = 0.0
        return board.detect_losses(window, now)

    def _begin_episode(self) -> None:
        self._episode_start = self._board.snd_una
        self._unconfirmed = self._board.retrans_out
        if self._control.state < RECOVERY:
            self._first_retransmitted_at = math.inf
        self._control.begin_reduction()

    def _enter_recovery(self) -> None:
        self._begin_episode()
        self._episode_end = self._board.snd_nxt
        self.probe_end = NONE
        self._control.state = RECOVERY

    def on_reordering_timer(self, now: float) -> None:
        lost_before = self._board.lost
        self._detect_losses(now)
        if self._board.lost > lost_before and self._control.state != RECOVERY:
            self._enter_recovery()
            self._control.on_late_loss(self._board.lost - lost_before)

    def on_timeout(self, now: float) -> None:
        control = self._control
        self._board.mark_lost_at_timeout(now)
        if control.state < RECOVERY or (control.state == LOSS and self._timeouts == 0):
            self._begin_episode()
        self._suspects_timeout = control.state < RECOVERY or self._timeouts > 0
        self._timeouts += 1
        self._episode_end = self._board.snd_nxt
        self.probe_end = NONE
        control.state = LOSS
        control.cwnd = self._board.in_flight() + 1
        control.on_timeout(now)

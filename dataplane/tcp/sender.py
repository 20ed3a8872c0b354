"""The sending half of a socket: the window, pacing, retransmission and their timers."""

import math
from typing import Final

from ..constants import MSS, TCP_HEADERS
from ..event_queue import EventQueue, Timer
from .congestion import OPEN, AckSample, CongestionControl
from .receiver import Receiver
from .recovery import Recovery
from .rtt import INITIAL_RTO, RTO_MIN, timer_expiry
from .segment import NONE, Output, TcpPacket

_MAX_UNACKNOWLEDGED: Final = 32 * 2**20 // MSS  # The segments that the emulator's largest send buffer holds.
_UNPACED_SEGMENTS: Final = 10  # A connection sends this many before pacing starts.
_MAX_GSO_BYTES: Final = 65_536
_TIMER_SLACK: Final = 0.002

# The sender has one timer, which serves one of these purposes at a time.
_IDLE: Final = 0
_RETRANSMIT: Final = 1
_LOSS_PROBE: Final = 2
_REORDERING: Final = 3


class Sender(Timer):
    """Sends what the application has written. Nagle's algorithm is off, as gRPC has it."""

    def __init__(self, events: EventQueue, output: Output, control: CongestionControl, receiver: Receiver) -> None:
        super().__init__()
        self.written = 0  # Bytes.
        self.retransmissions = 0
        self.control = control
        self._board = control.board
        self._rtt = control.rtt
        self._recovery = Recovery(control.board, control.rtt, control)
        self._events = events
        self._output = output
        self._receiver = receiver
        self._sample = AckSample()
        self._unsent = 0  # Bytes.
        self._purpose = _IDLE
        self._timer_set_at = 0.0
        self._timeout = 0.0
        self._awaits_pacing = False

    def write(self, size: int, now: float) -> None:
        self.control.on_write(self._unsent >= MSS, now)
        self.written += size
        self._unsent += size
        self._send_new(now)

    def close(self) -> None:
        self._purpose = _IDLE
        self._awaits_pacing = False

    def receive_ack(self, ack: TcpPacket, now: float) -> None:
        board = self._board
        advanced = ack.ack > board.snd_una
        is_selective = ack.sack_serial > board.sack.serial or ack.dsack != NONE
        if not advanced and not is_selective:
            return
        control = self.control
        sample = self._sample
        sample.advanced = advanced
        sample.prior_in_flight = board.in_flight()
        sample.may_be_delayed = ack.ack == board.snd_una + 1 and board.sacked_out == 0 and self._is_lone_runt()
        delivered_before = board.delivered
        lost_before = board.lost
        board.acknowledge(ack, now)
        self._measure_rtt(ack, now)
        if self._recovery.probe_end != NONE:
            self._recovery.review_probe(ack, now)
        wait = 0.0
        if is_selective or control.state != OPEN:
            wait = self._recovery.on_ack(ack, advanced, now)
        if wait > 0:
            self._set_timer(_REORDERING, min(wait + _TIMER_SLACK, self._rtt.rto), now)
        elif advanced or self._is_head_still_due():
            self._restart_timer(now)
        sample.delivered = board.delivered - delivered_before
        sample.losses = board.lost - lost_before
        control.on_ack(sample, now)
        if board.lost_out > 0:
            self._retransmit_lost(now)
        if self._unsent > 0:
            self._send_new(now)

    def _is_lone_runt(self) -> bool:
        """Return whether the first segment is small, and nothing has been delivered since it was sent."""
        segment = self._board.segment(self._board.snd_una)
        return segment.size < MSS and segment.delivered == self._board.delivered and not segment.retransmitted

    def _is_head_still_due(self) -> bool:
        """Return whether the ACK was for something sent before the first segment's latest retransmission."""
        board = self._board
        return board.packets_out() > 0 and board.oldest_sent_at < board.segment(board.snd_una).sent_at

    def _measure_rtt(self, ack: TcpPacket, now: float) -> None:
        """Give the RTO the longest of an ACK's round trips, and congestion control the shortest."""
        board = self._board
        if board.oldest_sent_at < math.inf:
            longest = now - board.oldest_sent_at
            shortest = now - board.newest_sent_at
        elif self._sample.advanced:
            longest = now - ack.echo
            shortest = longest
        else:
            self._sample.rtt = -1.0
            return
        self._sample.rtt = shortest
        self._rtt.update_min_rtt(shortest, now, self._sample.may_be_delayed)
        self._rtt.add_sample(longest, board.snd_una, board.snd_nxt)
        self.control.on_rtt(shortest, now)

    def _transmit(self, number: int, size: int, now: float) -> None:
        packet = self._output.new_packet(size + TCP_HEADERS)
        packet.number = number
        self._receiver.fill_header(packet, now)
        self.control.last_sent_at = now
        self._output.send(packet, now)

    def _send_next_segment(self, now: float) -> int:
        size = min(self._unsent, MSS)
        self._unsent -= size
        self._board.add(size, now)
        self._transmit(self._board.snd_nxt - 1, size, now)
        return size

    def _retransmit(self, number: int, now: float) -> int:
        if self._board.in_flight() == 0:
            self.control.on_transmit_start(now)
        self.retransmissions += 1
        self._board.mark_retransmitted(number, now)
        self._recovery.on_retransmit(now)
        size = self._board.segment(number).size
        self._transmit(number, size, now)
        return size

    def _allowance(self, now: float) -> int:
        """Return how many segments may be sent together now. If pacing is the obstacle, wake when it no longer is."""
        control = self.control
        room = control.cwnd - self._board.in_flight()
        if control.pacing_rate == math.inf or room <= 0:
            return room
        if control.next_send_at > now:
            self._awaits_pacing = True
            self._events.wake_by(self, control.next_send_at)
            return 0
        # A burst lasts about a millisecond, and is larger where the RTT is very short.
        burst_bytes = control.pacing_rate / 1024
        if self._rtt.min_rtt < 0.008:
            burst_bytes += _MAX_GSO_BYTES >> int(self._rtt.min_rtt / 0.000512)
        burst = max(int(min(burst_bytes, float(_MAX_GSO_BYTES)) / MSS), control.min_burst())
        return min(min(room, burst), max(control.cwnd >> 1, 1))

    def _pace(self, size: int, now: float) -> None:
        """Hold the next burst back for the time of this one. A late burst makes up for half of that at most."""
        control = self.control
        if control.pacing_rate == math.inf:
            return
        lateness = now - control.next_send_at
        control.next_send_at = now
        if self._board.snd_nxt >= _UNPACED_SEGMENTS:
            seconds = size / control.pacing_rate
            control.next_send_at += seconds - min(seconds / 2, lateness)

    def _send_new(self, now: float) -> None:
        board = self._board
        before = board.snd_nxt
        was_idle = board.snd_nxt == board.snd_una
        while self._unsent > 0:
            if board.in_flight() == 0 and self.control.next_send_at <= now:
                self.control.on_transmit_start(now)
            segments = min(self._allowance(now), _MAX_UNACKNOWLEDGED - board.packets_out())
            if segments <= 0:
                break
            size = 0
            while segments > 0 and self._unsent > 0:
                size += self._send_next_segment(now)
                segments -= 1
            self._pace(size, now)
        sent = board.snd_nxt - before
        self.control.on_sent(sent, True, self._unsent > 0, now)
        if sent == 0:
            return
        if self.control.state == OPEN:
            self._set_loss_probe(self._time_to_rto(now), now)
        elif was_idle or self._purpose == _LOSS_PROBE:
            self._set_timer(_RETRANSMIT, self._time_to_rto(now), now)

    def _retransmit_lost(self, now: float) -> None:
        board = self._board
        while board.next_to_retransmit() != NONE:
            segments = self._allowance(now)
            if segments <= 0:
                return
            size = 0
            for _ in range(segments):
                number = board.next_to_retransmit()
                if number == NONE:
                    break
                size += self._retransmit(number, now)
                self.control.on_sent(1, False, self._unsent > 0, now)
                if number == board.snd_una and self._purpose != _REORDERING:
                    self._set_timer(_RETRANSMIT, self._rtt.rto, now)
            self._pace(size, now)

    def _set_timer(self, purpose: int, timeout: float, now: float) -> None:
        self._purpose = purpose
        self._timer_set_at = now
        self._timeout = timeout
        self._events.wake_by(self, now + timeout)

    def _time_to_rto(self, now: float) -> float:
        return max(self._board.segment(self._board.snd_una).sent_at + self._rtt.rto - now, 0.0)

    def _set_loss_probe(self, time_to_rto: float, now: float) -> None:
        """Probe after two round trips, allowing for a delayed ACK if only one segment is out."""
        timeout = INITIAL_RTO
        if self._rtt.srtt > 0:
            timeout = 2 * self._rtt.srtt + (RTO_MIN if self._board.packets_out() == 1 else _TIMER_SLACK)
        if time_to_rto > 0:
            timeout = min(timeout, time_to_rto)
        self._set_timer(_LOSS_PROBE, timeout, now)

    def _restart_timer(self, now: float) -> None:
        if self._board.packets_out() == 0:
            self._purpose = _IDLE
        elif self.control.state == OPEN:
            self._set_loss_probe(self._rtt.rto, now)
        elif self._purpose == _RETRANSMIT:
            self._set_timer(_RETRANSMIT, self._rtt.rto, now)
        else:
            self._set_timer(_RETRANSMIT, self._time_to_rto(now), now)

    def _send_loss_probe(self, now: float) -> None:
        """Send a new segment whatever the window, or else the last one again, to draw an ACK (RFC 8985)."""
        if self._recovery.probe_end != NONE:
            self._set_timer(_RETRANSMIT, self._time_to_rto(now), now)
            return
        is_retransmission = self._unsent == 0
        if is_retransmission:
            self._retransmit(self._board.snd_nxt - 1, now)
        else:
            self._send_next_segment(now)
        self._recovery.on_probe(is_retransmission)
        self._set_timer(_RETRANSMIT, self._rtt.rto, now)

    def _expire(self, now: float) -> None:
        if self._purpose == _LOSS_PROBE and self._rtt.srtt > 0:
            self._send_loss_probe(now)
        elif self._purpose == _REORDERING:
            self._recovery.on_reordering_timer(now)
            self._retransmit_lost(now)
            self._set_timer(_RETRANSMIT, self._time_to_rto(now), now)
        else:
            self._recovery.on_timeout(now)
            self._retransmit(self._board.snd_una, now)
            self._rtt.back_off()
            self._set_timer(_RETRANSMIT, self._rtt.rto, now)

    def wake(self, now: float) -> float:
        if self._awaits_pacing and self.control.next_send_at <= now:
            self._awaits_pacing = False
            if self._board.lost_out > 0:
                self._retransmit_lost(now)
            if self._unsent > 0:
                self._send_new(now)
        wake_at = self.control.next_send_at if self._awaits_pacing else math.inf
        if self._purpose == _IDLE:
            return wake_at
        deadline = self._timer_set_at + self._timeout
        if deadline <= now:  # Only now is it worth working out how the kernel would round it.
            deadline = timer_expiry(self._timer_set_at, self._timeout)
        if deadline > now:
            return min(wake_at, deadline)
        self._expire(now)
        return wake_at

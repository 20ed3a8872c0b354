"""The receiving half of a socket, which puts segments in order and decides when to acknowledge them."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, Final

from ..constants import MSS, TCP_HEADERS
from ..event_queue import EventQueue, Timer
from .rtt import RttEstimator, timer_expiry
from .scoreboard import DUP_THRESH
from .segment import NONE, Output, Sack, TcpPacket

_MIN_ATO: Final = 0.04  # The least time for which an ACK is delayed.
_MAX_ATO: Final = 0.2
_QUICK_ACKS: Final = 16
_SACK_OPTION: Final = 12  # Its bytes, with one block.
_MAX_COMPRESSED_ACKS: Final = 44
_MAX_COMPRESSION_DELAY: Final = 0.001

OnMessage = Callable[[Any, float], None]  # This is given a message's token, and the time at which it was complete.


class Receiver(Timer):
    """The application reads everything at once, so the receive window is never a limit."""

    def __init__(self, events: EventQueue, output: Output, rtt: RttEstimator, on_message: OnMessage) -> None:
        super().__init__()
        self.rcv_nxt = 0
        self.received = 0  # The bytes that have come in order.
        self.sack = Sack(NONE, 0)
        self._events = events
        self._output = output
        self._rtt = rtt
        self._on_message = on_message
        self._messages: deque[tuple[float, object]] = deque()  # Each has the count of bytes at which it is complete.
        self._next_message_end = math.inf
        self._out_of_order: dict[int, int] = {}  # The size of each segment.
        self._dsack = NONE
        self._echo = 0.0
        self._unacked_bytes = 0
        self._owes_ack = False
        self._last_received_at = -math.inf
        self._ato = _MIN_ATO
        self._quick_acks = 0
        self._is_interactive = False  # Linux's ping-pong mode, in which an ACK waits to go with the reply.
        self._delayed_since = 0.0
        self._delay = 0.0  # This is 0 unless an ACK is being delayed.
        self._duplicate_acks = 0
        self._compressed_acks = 0
        self._compressed_until = math.inf

    def expect(self, end: int, token: object) -> None:
        """Pass that token to the application once so many bytes have come."""
        self._messages.append((float(end), token))
        self._next_message_end = min(self._next_message_end, float(end))

    def close(self) -> None:
        self._owes_ack = False
        self._messages.clear()
        self._next_message_end = math.inf

    def fill_header(self, packet: TcpPacket, now: float) -> None:
        """Put the acknowledgement into a packet that is about to be sent."""
        packet.ack = self.rcv_nxt
        packet.sack_serial = self.sack.serial
        packet.dsack = self._dsack
        packet.timestamp = now
        packet.echo = self._echo
        packet.reset = False
        if packet.number != NONE and now - self._last_received_at < self._ato:
            self._is_interactive = True
        if self._owes_ack:
            self._owes_ack = False
            self._dsack = NONE
            self._unacked_bytes = 0
            self._delay = 0.0
            self._compressed_acks = 0
            self._compressed_until = math.inf
            if self._quick_acks > 0:
                self._quick_acks -= 1
                self._ato = _MIN_ATO

    def _send_ack(self, now: float) -> None:
        has_sack = self._dsack != NONE or len(self._out_of_order) > 0
        packet = self._output.new_packet(TCP_HEADERS + _SACK_OPTION if has_sack else TCP_HEADERS)
        packet.number = NONE
        self.fill_header(packet, now)
        self._output.send(packet, now)

    def _is_quick(self) -> bool:
        return self._quick_acks > 0 and not self._is_interactive

    def receive(self, packet: TcpPacket, now: float) -> None:
        """Take a packet that has data."""
        self._owes_ack = True
        number = packet.number
        size = packet.size - TCP_HEADERS
        if number <= self.rcv_nxt and self._unacked_bytes == 0:
            self._echo = max(self._echo, packet.timestamp) if self.rcv_nxt > 0 else packet.timestamp
        if number == self.rcv_nxt:
            self._receive_in_order(size, now)
        elif number < self.rcv_nxt:
            self._dsack = number
            self._quick_acks = _QUICK_ACKS
            self._is_interactive = False
            self._send_ack(now)
        else:
            self._receive_out_of_order(number, size, now)

    def _receive_in_order(self, size: int, now: float) -> None:
        gap = now - self._last_received_at
        self._last_received_at = now
        if gap <= _MIN_ATO / 2:
            self._ato = (self._ato + _MIN_ATO) / 2
        elif gap < self._ato:
            self._ato = min(self._ato / 2 + gap, _MAX_ATO)
        elif gap > self._rtt.rto:
            self._quick_acks = _QUICK_ACKS
        self.rcv_nxt += 1
        had_gap = len(self._out_of_order) > 0
        total = size
        if had_gap:
            self._duplicate_acks = 0
            while self.rcv_nxt in self._out_of_order:
                total += self._out_of_order.pop(self.rcv_nxt)
                self.rcv_nxt += 1
        self.received += total
        self._unacked_bytes += total
        # A small segment ends a write. Linux acknowledges it as soon as it is read, unless it expects a reply.
        if had_gap or self._unacked_bytes > MSS or self._is_quick() or (size < MSS and not self._is_interactive):
            self._send_ack(now)
        elif self._delay == 0:
            self._delayed_since = now
            self._delay = min(self._ato, max(self._rtt.srtt, _MIN_ATO))
            self._events.wake_by(self, now + self._delay)
        while self.received >= self._next_message_end:
            _, token = self._messages.popleft()
            self._next_message_end = self._messages[0][0] if self._messages else math.inf
            self._on_message(token, now)

    def _receive_out_of_order(self, number: int, size: int, now: float) -> None:
        """Acknowledge the first duplicates at once, and then at most once a millisecond."""
        if number in self._out_of_order:
            self._dsack = number
        else:
            self._out_of_order[number] = size
            sack = Sack(number, self.sack.serial + 1)
            self.sack.next = sack
            self.sack = sack
        if self._is_quick() or self._unacked_bytes > MSS or self._compressed_acks >= _MAX_COMPRESSED_ACKS:
            self._send_ack(now)
        elif self._duplicate_acks < DUP_THRESH:
            self._duplicate_acks += 1
            self._send_ack(now)
        else:
            self._compressed_acks += 1
            if self._compressed_until == math.inf:
                self._compressed_until = now + min(self._rtt.srtt / 20, _MAX_COMPRESSION_DELAY)
                self._events.wake_by(self, self._compressed_until)

    def wake(self, now: float) -> float:
        if not self._owes_ack:
            return math.inf
        delayed_until = timer_expiry(self._delayed_since, self._delay) if self._delay > 0 else math.inf
        if delayed_until <= now:
            self._ato = _MIN_ATO if self._is_interactive else min(2 * self._ato, _MAX_ATO)
            self._is_interactive = False
        elif self._compressed_until > now:
            return min(delayed_until, self._compressed_until)
        self._send_ack(now)
        return math.inf

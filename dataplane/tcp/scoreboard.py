"""The sender's record of which segments are in flight, delivered or lost, and RACK's loss detection (RFC 8985)."""

import math
from typing import Final

from .rate_sampler import RateSampler
from .rtt import RttEstimator
from .segment import NONE, Sack, Segment, TcpPacket

DUP_THRESH: Final = 3


class Scoreboard:
    """The segments from `snd_una` to `snd_nxt`. `sack` is the latest of the receiver's that an ACK has reported."""

    def __init__(self, rtt: RttEstimator, sack: Sack, sampler: RateSampler | None) -> None:
        self.snd_una = 0
        self.snd_nxt = 0
        self.sacked_out = 0
        self.lost_out = 0
        self.retrans_out = 0
        self.delivered = 0  # These two count segments since the connection began.
        self.lost = 0
        self.reordering_seen = False
        self.sack = sack
        self._rtt = rtt
        self._sampler = sampler
        self._ring = [Segment(), Segment()]  # A segment's place is its number, modulo a power of two.
        self._mask = 1
        self._highest_sacked = NONE
        self._first_to_retransmit = 0  # No segment before this one waits for a retransmission.
        # RACK compares with the most recently sent of the delivered segments.
        self._rack_sent_at = -math.inf
        self._rack_number = NONE
        self._rack_rtt = 0.0
        self._first_undecided = 0  # Each earlier segment's first transmission is known to be delivered or lost.
        self._retransmissions: list[int] = []  # The segments that were sent again, in the order of that.
        # These describe the latest ACK. They are send times, which are infinite if it gave no sample.
        self.oldest_sent_at = math.inf
        self.newest_sent_at = math.inf
        self.lowest_original = NONE  # The first of the segments that it delivered which were sent only once.

    def segment(self, number: int) -> Segment:
        return self._ring[number & self._mask]

    def packets_out(self) -> int:
        return self.snd_nxt - self.snd_una

    def in_flight(self) -> int:
        return self.snd_nxt - self.snd_una - self.sacked_out - self.lost_out + self.retrans_out

    def add(self, size: int, now: float) -> None:
        """Record the first transmission of a new segment."""
        if self.snd_nxt - self.snd_una > self._mask:
            self._grow()
        segment = self.segment(self.snd_nxt)
        segment.size = size
        segment.sent_at = now
        segment.delivered = self.delivered
        segment.sacked = False
        segment.lost = False
        segment.retransmitted = False
        segment.retransmission_in_flight = False
        if self._sampler is not None:
            self._sampler.on_sent(segment, self.snd_nxt == self.snd_una)
        self.snd_nxt += 1

    def _grow(self) -> None:
        ring = self._ring + self._ring
        mask = len(ring) - 1
        for number in range(self.snd_nxt, self.snd_una + len(ring)):
            ring[number & mask] = Segment()
        self._ring = ring
        self._mask = mask

    def mark_retransmitted(self, number: int, now: float) -> None:
        """Record a retransmission. That of a tail loss probe does not count as one more packet in flight."""
        segment = self.segment(number)
        segment.sent_at = now
        segment.delivered = self.delivered
        segment.retransmitted = True
        if segment.lost and not segment.retransmission_in_flight:
            segment.retransmission_in_flight = True
            self.retrans_out += 1
        if self._sampler is not None:
            self._sampler.on_sent(segment, False)
        self._retransmissions.append(number)

    def next_to_retransmit(self) -> int:
        """Return the first lost segment that has no retransmission in flight, or `NONE`."""
        if self.retrans_out >= self.lost_out:
            return NONE
        for number in range(max(self._first_to_retransmit, self.snd_una), self.snd_nxt):
            segment = self.segment(number)
            if segment.lost and not segment.retransmission_in_flight:
                self._first_to_retransmit = number
                return number
        return NONE

    def acknowledge(self, ack: TcpPacket, now: float) -> None:
        """Take in what an ACK says has arrived."""
        self.oldest_sent_at = math.inf
        self.newest_sent_at = math.inf
        self.lowest_original = NONE
        is_ambiguous = False
        while self.snd_una < ack.ack:
            segment = self.segment(self.snd_una)
            if segment.retransmitted:
                is_ambiguous = True
            if segment.sacked:
                self.sacked_out -= 1
            else:
                self._deliver(segment, self.snd_una, ack.echo, now)
            self.snd_una += 1
        if is_ambiguous:  # By Karn's rule, an ACK that covers a retransmission gives no RTT.
            self.oldest_sent_at = math.inf
            self.newest_sent_at = math.inf
        while self.sack.serial < ack.sack_serial:
            sack = self.sack.next
            assert sack is not None
            self.sack = sack
            if sack.number >= self.snd_una:
                segment = self.segment(sack.number)
                self._deliver(segment, sack.number, math.inf, now)
                segment.sacked = True
                self.sacked_out += 1
                self._highest_sacked = max(self._highest_sacked, sack.number)

    def _deliver(self, segment: Segment, number: int, echo: float, now: float) -> None:
        self.delivered += 1
        if self._sampler is not None:
            self._sampler.on_delivered(segment)
        if segment.lost:
            self._unmark_lost(segment)
        if segment.retransmitted:
            if echo < segment.sent_at or now - segment.sent_at < self._rtt.min_rtt:
                return  # What arrived was an earlier transmission.
        else:
            if self.lowest_original == NONE:
                self.lowest_original = number
            if self.oldest_sent_at == math.inf:
                self.oldest_sent_at = segment.sent_at
            self.newest_sent_at = segment.sent_at
            if number < self._highest_sacked:
                self.reordering_seen = True
        self._rack_rtt = now - segment.sent_at
        if not self._sent_before_rack(segment, number):
            self._rack_sent_at = segment.sent_at
            self._rack_number = number

    def _unmark_lost(self, segment: Segment) -> None:
        segment.lost = False
        self.lost_out -= 1
        if segment.retransmission_in_flight:
            segment.retransmission_in_flight = False
            self.retrans_out -= 1

    def _mark_lost(self, segment: Segment, number: int) -> None:
        if segment.retransmission_in_flight:
            segment.retransmission_in_flight = False
            self.retrans_out -= 1
        elif segment.lost:
            return
        else:
            segment.lost = True
            self.lost_out += 1
        self.lost += 1
        self._first_to_retransmit = min(self._first_to_retransmit, number)

    def _sent_before_rack(self, segment: Segment, number: int) -> bool:
        if segment.sent_at == self._rack_sent_at:
            return number < self._rack_number
        return segment.sent_at < self._rack_sent_at

    def detect_losses(self, reordering_window: float, now: float) -> float:
        """Mark as lost the segments that were overtaken longer ago than the window.

        Return the time until the others that were overtaken will be lost too, or 0 if there are none.
        """
        deadline = now - self._rack_rtt - reordering_window + 1e-9  # What was sent by then is overdue.
        wait = 0.0
        for number in range(max(self._first_undecided, self.snd_una), self.snd_nxt):
            segment = self.segment(number)
            if not (segment.sacked or segment.lost or segment.retransmitted):
                if not self._sent_before_rack(segment, number):
                    break
                if segment.sent_at > deadline:
                    wait = segment.sent_at - deadline
                    continue
                self._mark_lost(segment, number)
            if wait == 0:
                self._first_undecided = number + 1
        return max(wait, self._detect_lost_retransmissions(deadline))

    def _detect_lost_retransmissions(self, deadline: float) -> float:
        decided = 0
        wait = 0.0
        for number in self._retransmissions:
            segment = self.segment(number)
            if number >= self.snd_una and not segment.sacked:
                if not self._sent_before_rack(segment, number):
                    break
                if segment.sent_at > deadline:
                    wait = segment.sent_at - deadline
                    break
                self._mark_lost(segment, number)
            decided += 1
        if decided:
            del self._retransmissions[:decided]
        return wait

    def mark_lost_at_timeout(self, now: float) -> None:
        """Mark as lost the first segment, and every other that has had a round trip to be acknowledged."""
        self._retransmissions.clear()
        for number in range(self.snd_una, self.snd_nxt):
            segment = self.segment(number)
            if segment.sacked:
                continue
            if number == self.snd_una or segment.sent_at <= now - self._rack_rtt:
                self._mark_lost(segment, number)
            elif segment.retransmitted:
                self._retransmissions.append(number)

    def undo_losses(self) -> None:
        """Take back every mark of loss, as the segments were only late."""
        for number in range(self.snd_una, self.snd_nxt):
            segment = self.segment(number)
            if segment.lost:
                self._unmark_lost(segment)
        self._first_undecided = self.snd_una

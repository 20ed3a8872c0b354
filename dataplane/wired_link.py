"""One direction of a wired link: a queue for each slice, and one frame on the wire at a time."""

import math

from .channel import Channel
from .constants import FULL_FRAME
from .packet import Packet
from .parameters import LinkParameters, SliceParameters
from .queue import Queue
from .shaper import MFBR_CREDIT, PriorityLevel, SliceShaper


class LinkSlice(SliceShaper):
    """A slice's shaper on a link, with its queue."""

    def __init__(self, parameters: SliceParameters, level: PriorityLevel, queue: Queue) -> None:
        super().__init__(parameters, level)
        self.queue = queue

    def goes_before(self, other: "LinkSlice", now: float) -> bool:
        """Return whether this slice is served first. One at its MFBR is last, and one behind on its GFBR is first."""
        if self.mfbr_due_at > now or other.mfbr_due_at > now:
            return self.mfbr_due_at < other.mfbr_due_at
        is_behind = self.gfbr_due_at <= now
        if is_behind != (other.gfbr_due_at <= now):
            return is_behind
        if self.level is not other.level:
            return self.level.priority < other.level.priority
        if is_behind:
            return self.gfbr_due_at < other.gfbr_due_at
        return self.virtual_time < other.virtual_time


class WiredLink(Channel):
    """One direction of a wired link."""

    def __init__(self, link: LinkParameters, seed: str) -> None:
        super().__init__(link, seed, 0.0)
        self._byte_rate = link.rate / 8
        self._buffer = link.buffer
        self._idle_at = -math.inf  # The time at which the transmitter can begin another frame.
        self._slices: list[LinkSlice] = []
        self._backlogged: list[LinkSlice] = []
        self._failed = False

    def _queue_capacity(self, mfbr: float) -> float:
        """Return the size in bytes of a slice's queue, which holds the buffer time at the slice's highest rate."""
        return max(self._buffer * min(self._byte_rate, mfbr), 2.0 * FULL_FRAME)

    def add_slice(self, parameters: SliceParameters) -> LinkSlice:
        queue = Queue(self._queue_capacity(parameters.mfbr / 8))
        link_slice = LinkSlice(parameters, self._level(parameters.priority), queue)
        self._slices.append(link_slice)
        self._shapers.append(link_slice)
        return link_slice

    def configure(self, link: LinkParameters, now: float) -> None:
        """Change the link for the frames that have not begun by now."""
        self.advance(now)
        self._idle_at = max(self._idle_at, now)
        self._set_impairments(link)
        self._byte_rate = link.rate / 8
        self._buffer = link.buffer
        for link_slice in self._slices:
            link_slice.queue.capacity = self._queue_capacity(link_slice.mfbr)

    def configure_slice(self, link_slice: LinkSlice, parameters: SliceParameters, now: float) -> None:
        """Change a slice's rates and priority. None of its packets is lost."""
        self.advance(now)
        self._idle_at = max(self._idle_at, now)
        link_slice.reconfigure(parameters, self._level(parameters.priority), now)
        link_slice.queue.capacity = self._queue_capacity(link_slice.mfbr)

    def fail(self, now: float) -> None:
        """Lose every frame that is queued or on the wire, and every frame that comes until `restore`."""
        self.advance(now)
        self._failed = True
        for packet in self.in_flight.pop_all():
            if packet.at > now:
                self.severed += 1
            else:
                self.in_flight.append(packet)
        for link_slice in self._backlogged:
            self.severed += len(link_slice.queue.flush())
        self._backlogged.clear()

    def restore(self) -> None:
        """Carry frames again after a failure."""
        self._failed = False

    def enqueue(self, link_slice: LinkSlice, packet: Packet, now: float) -> bool:
        """Take a packet of that slice, or return False if it is dropped."""
        if self._idle_at <= now:
            self.advance(now)
            if self._idle_at < now:
                self._idle_at = now
        if self._failed:
            self.severed += 1
            return False
        queue = link_slice.queue
        was_empty = queue.head is None
        if not queue.enqueue(packet, now):
            link_slice.overflowed += 1
            return False
        if was_empty:
            link_slice.activate(now)
            if self._idle_at == now and link_slice.mfbr_due_at == now:  # No other slice can send, or it would have.
                self._transmit(link_slice, now)
            else:
                self._backlogged.append(link_slice)
        return True

    def next_start(self) -> float:
        soonest = math.inf
        for link_slice in self._backlogged:
            if link_slice.mfbr_due_at < soonest:
                soonest = link_slice.mfbr_due_at
        return max(self._idle_at, soonest)

    def advance(self, until: float) -> None:
        while self._idle_at <= until and len(self._backlogged) > 0:
            now = self._idle_at
            chosen = self._backlogged[0]
            for index in range(1, len(self._backlogged)):
                other = self._backlogged[index]
                if other.goes_before(chosen, now):
                    chosen = other
            if chosen.mfbr_due_at > until:
                return
            if chosen.mfbr_due_at > now:
                self._idle_at = chosen.mfbr_due_at
                continue
            self._transmit(chosen, now)
            if chosen.queue.head is None:
                self._backlogged.remove(chosen)

    def _transmit(self, link_slice: LinkSlice, now: float) -> None:
        packet = link_slice.queue.dequeue()
        size = float(packet.size)
        if link_slice.gfbr_due_at <= now:
            link_slice.gfbr_due_at += size / link_slice.gfbr
        else:
            link_slice.charge_share(size)
        if link_slice.mfbr < math.inf:
            link_slice.mfbr_due_at = max(link_slice.mfbr_due_at, now - MFBR_CREDIT) + size / link_slice.mfbr
        seconds = size / self._byte_rate
        self._idle_at = now + seconds
        link_slice.sent_bytes += size
        link_slice.busy_seconds += seconds
        link_slice.byte_seconds += size * (self._idle_at - packet.at)
        self._propagate(packet, self._idle_at)

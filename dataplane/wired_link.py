"""One direction of a wired link: a queue for each slice, and one frame on the wire at a time."""

import math
from operator import itemgetter

from .channel import MFBR_CREDIT, Channel, Offer, Queue, SliceShaper, Target, take_until
from .constants import FULL_FRAME
from .parameters import LinkParameters, SliceParameters


def queue_capacity(link: LinkParameters, mfbr: float) -> float:
    """Return the size in bytes of a slice's queue, which holds the link's buffer time at the slice's highest rate.

    `mfbr` is in bytes a second.
    """
    return max(link.buffer * min(link.rate / 8, mfbr), 2 * FULL_FRAME)


class SliceQueue(Queue[Target]):
    """A slice's queue on a link, with its shaper."""

    __slots__ = ("shaper",)

    def __init__(self, link: "WiredLink[Target]", capacity: float, target: Target, shaper: SliceShaper) -> None:
        super().__init__(link, capacity, target)
        self.shaper = shaper


class WiredLink(Channel[Target]):
    """One direction of a wired link."""

    def __init__(self, link: LinkParameters, seed: str) -> None:
        super().__init__(link, seed)
        self._link = link
        self._byte_rate = link.rate / 8
        self._idle_at = 0.0  # The time at which the transmitter can begin another frame.
        self._backlogged: list[SliceQueue[Target]] = []
        self._failed = False

    def queue(self, parameters: SliceParameters, target: Target) -> SliceQueue[Target]:
        """Make the queue of a slice, whose frames will arrive at `target`."""
        shaper = SliceShaper(parameters)
        return SliceQueue(self, queue_capacity(self._link, shaper.mfbr), target, shaper)

    def fail(self, now: float) -> None:
        """Lose every frame that is queued or on the wire, and every frame that is offered until `restore`."""
        self._advance(now)
        self._failed = True
        while self._in_flight and self._in_flight[-1][0] > now:
            self._in_flight.pop()
            self.severed += 1
        for queue in self._backlogged:
            self.severed += len(queue.frames)
            queue.free_bytes += sum(len(frame) for _, _, frame in queue.frames)
            queue.frames.clear()
        self._backlogged.clear()

    def restore(self, now: float) -> None:
        """Carry frames again after a failure."""
        if self._failed:
            self._advance(now)
            self._failed = False

    def _next_start(self) -> float:
        soonest = self._offered[0][0] if self._offered else math.inf
        for queue in self._backlogged:
            soonest = min(soonest, queue.shaper.mfbr_due_at)
        return max(self._idle_at, soonest)

    def _advance(self, until: float) -> None:
        offers = take_until(self._offered, until)
        backlogged = self._backlogged
        if offers and not backlogged and not self._failed and len(set(map(itemgetter(1), offers))) == 1:
            offers = self._fast_path(offers, until)
        for offer in offers:
            at, queue, frame = offer
            if self._idle_at < at:
                if backlogged:
                    self._serve(at)
                else:
                    self._idle_at = at
            if self._failed:
                self.severed += 1
            elif len(frame) > queue.free_bytes:
                self.overflowed += 1
            else:
                if not queue.frames:
                    queue.shaper.activate(at, self._virtual_times)
                    backlogged.append(queue)
                queue.frames.append(offer)
                queue.free_bytes -= len(frame)
        self._serve(until)

    def _fast_path(self, offers: list[Offer], until: float) -> list[Offer]:
        """Send the frames of a lone queue without queueing them, if it has no MFBR and cannot overflow.

        Return the offers that still need the full rules.
        """
        queue = offers[0][1]
        idle_at = self._idle_at
        byte_rate = self._byte_rate
        size = sum(map(len, map(itemgetter(2), offers)))
        backlog = max(idle_at - offers[0][0], 0) * byte_rate + size
        if queue.shaper.mfbr < math.inf or backlog > queue.free_bytes:
            return offers
        send = self._send
        target = queue.target
        total_wait = 0.0
        for sent, (at, _, frame) in enumerate(offers):  # noqa: B007
            if at > idle_at:
                idle_at = at
            elif idle_at > until:
                break
            idle_at += len(frame) / byte_rate
            total_wait += idle_at - at
            send(idle_at, frame, target)
        else:
            sent = len(offers)
        self._idle_at = idle_at
        queue.shaper.sent_bytes += size * sent / len(offers)
        queue.shaper.byte_seconds += size * total_wait / len(offers)
        return offers[sent:]

    def _serve(self, until: float) -> None:
        """Send the queued frames whose transmission begins by `until`."""
        backlogged = self._backlogged
        now = self._idle_at
        while backlogged and now <= until:
            queue = backlogged[0]
            if len(backlogged) > 1:
                queue = min(backlogged, key=lambda queue: _service_order(queue.shaper, now))
            shaper = queue.shaper
            if shaper.mfbr_due_at > now:
                if shaper.mfbr_due_at > until:
                    break
                now = shaper.mfbr_due_at
                continue
            offered_at, _, frame = queue.frames.popleft()
            size = len(frame)
            queue.free_bytes += size
            if not queue.frames:
                backlogged.remove(queue)
            if shaper.gfbr_due_at <= now:
                shaper.gfbr_due_at += size / shaper.gfbr
            else:
                self._virtual_times[shaper.priority] = shaper.virtual_time
                shaper.virtual_time += size
            if shaper.mfbr < math.inf:
                shaper.mfbr_due_at = max(shaper.mfbr_due_at, now - MFBR_CREDIT) + size / shaper.mfbr
            now += size / self._byte_rate
            shaper.sent_bytes += size
            shaper.byte_seconds += size * (now - offered_at)
            self._send(now, frame, queue.target)
        self._idle_at = now if now > until else until


def _service_order(shaper: SliceShaper, now: float) -> tuple[float, ...]:
    """Return a key that puts first the slices that are behind on their GFBR, and last those that are at their MFBR."""
    if shaper.mfbr_due_at > now:
        return 2, shaper.mfbr_due_at
    if shaper.gfbr_due_at <= now:
        return 0, shaper.priority, shaper.gfbr_due_at
    return 1, shaper.priority, shaper.virtual_time

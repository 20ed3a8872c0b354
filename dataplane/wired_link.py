"""One direction of a wired link: a queue for each slice, and one frame on the wire at a time."""

import math
from operator import itemgetter

from ..topologies.radio import FULL_FRAME
from ..topologies.schema import Medium, Slice
from .channel import LIMIT_CREDIT, Channel, Offer, Queue, SliceShaper, Target, take_until


def queue_room(medium: Medium, rate: float, limit: float) -> float:
    """Bytes in a slice's queue: the buffer's time at the fastest that it can drain. Rates are in bytes a second."""
    return max(medium.buffer * min(rate, limit), 2 * FULL_FRAME)


class SliceQueue(Queue[Target]):
    __slots__ = ("claim",)

    def __init__(self, cable: "WiredLink[Target]", room: float, target: Target, claim: SliceShaper) -> None:
        super().__init__(cable, room, target)
        self.claim = claim


class WiredLink(Channel[Target]):
    def __init__(self, medium: Medium, rate: float, seed: str) -> None:
        super().__init__(medium, seed)
        self._medium, self._rate = medium, rate / 8
        self._free_at = 0.0
        self._waiting: list[SliceQueue[Target]] = []
        self._cut = False

    def queue(self, spec: Slice, target: Target) -> SliceQueue[Target]:
        claim = SliceShaper(spec)
        return SliceQueue(self, queue_room(self._medium, self._rate, claim.limit), target, claim)

    def cut(self, now: float) -> None:
        """All that is queued or on the wire is lost, and so is all that is offered until `mend`."""
        self._advance(now)
        self._cut = True
        while self._in_flight and self._in_flight[-1][0] > now:
            self._in_flight.pop()
            self.severed += 1
        for queue in self._waiting:
            self.severed += len(queue.frames)
            queue.room += sum(len(frame) for _, _, frame in queue.frames)
            queue.frames.clear()
        self._waiting.clear()

    def mend(self, now: float) -> None:
        if self._cut:
            self._advance(now)
            self._cut = False

    def _next_start(self) -> float:
        soonest = self._offered[0][0] if self._offered else math.inf
        for queue in self._waiting:
            soonest = min(soonest, queue.claim.limit_at)
        return max(self._free_at, soonest)

    def _advance(self, until: float) -> None:
        offers, waiting = take_until(self._offered, until), self._waiting
        if offers and not waiting and not self._cut and len(set(map(itemgetter(1), offers))) == 1:
            offers = self._pass_through(offers, until)
        for entry in offers:
            at, queue, frame = entry
            if self._free_at < at:
                if waiting:
                    self._serve(at)
                else:
                    self._free_at = at
            if self._cut:
                self.severed += 1
            elif len(frame) > queue.room:
                self.overflowed += 1
            else:
                if not queue.frames:
                    queue.claim.wake(at, self._rounds)
                    waiting.append(queue)
                queue.frames.append(entry)
                queue.room -= len(frame)
        self._serve(until)

    def _pass_through(self, offers: list[Offer], until: float) -> list[Offer]:
        """A short cut for one queue alone, with room to spare and no limit. Returns what needs the full rules."""
        queue, free, rate = offers[0][1], self._free_at, self._rate
        size = sum(map(len, map(itemgetter(2), offers)))
        backlog = max(free - offers[0][0], 0) * rate + size
        if queue.claim.limit < math.inf or backlog > queue.room:
            return offers
        send, target, held = self._send, queue.target, 0.0
        for index, (at, _, frame) in enumerate(offers):  # noqa: B007
            if at > free:
                free = at
            elif free > until:
                break
            free += len(frame) / rate
            held += free - at
            send(free, frame, target)
        else:
            index = len(offers)
        self._free_at = free
        queue.claim.carried += size * index / len(offers)
        queue.claim.held += size * held / len(offers)
        return offers[index:]

    def _serve(self, until: float) -> None:
        waiting, now = self._waiting, self._free_at
        while waiting and now <= until:
            queue = waiting[0] if len(waiting) == 1 else min(waiting, key=lambda queue: _rank(queue.claim, now))
            claim = queue.claim
            if claim.limit_at > now:
                if claim.limit_at > until:
                    break
                now = claim.limit_at
                continue
            offered_at, _, frame = queue.frames.popleft()
            size = len(frame)
            queue.room += size
            if not queue.frames:
                waiting.remove(queue)
            if claim.guarantee_at <= now:
                claim.guarantee_at += size / claim.guaranteed
            else:
                self._rounds[claim.priority] = claim.turn
                claim.turn += size
            if claim.limit < math.inf:
                claim.limit_at = max(claim.limit_at, now - LIMIT_CREDIT) + size / claim.limit
            now += size / self._rate
            claim.carried += size
            claim.held += size * (now - offered_at)
            self._send(now, frame, queue.target)
        self._free_at = now if now > until else until


def _rank(claim: SliceShaper, now: float) -> tuple[float, ...]:
    if claim.limit_at > now:
        return 2, claim.limit_at
    if claim.guarantee_at <= now:
        return 0, claim.priority, claim.guarantee_at
    return 1, claim.priority, claim.turn

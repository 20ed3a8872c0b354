"""One direction of a link, as a fluid: it divides itself among its lanes, and tells each sender when it is served."""

import math
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count

from ...dataplane.constants import SLOT
from ...topologies.schema import Medium, Slice
from .clock import Clock
from .lane import Hop, Lane, Sender, Transfer
from .sharing import share_out

NOTHING = 1e-9  # seconds; less than this is rounding
_order = count()


def _tidy(amount: float) -> float:
    return amount if amount > NOTHING else 0


class Pipe:
    fifo = True
    fastest = 1.0  # of its speeds

    def __init__(self, clock: Clock, name: str, medium: Medium) -> None:
        self.name, self.medium, self.least_delay = name, medium, medium.delay + (0 if self.fifo else SLOT)
        self.lanes: list[Lane] = []  # by priority
        self._named: dict[str | None, Lane] = {}
        self.version = 0
        self.quiet_at = 0.0  # when it will have no job
        # A job that is alone needs no timer unless another comes: its sender, hop, start, work and standing queue.
        self.lone: tuple[Sender, Hop, float, float, float | None] | None = None
        self.lone_work = 0.0  # of that, the most that may be queued
        self.lasting: dict[Sender, Lane] = {}  # streams that will not look again by themselves
        self._flooded = False
        self._clock, self._at, self._jobs = clock, 0.0, 0
        self._timer: object = None
        self._due = math.inf

    def hop(self, key: str | None, spec: Slice, rate: float, room: float, weight: float = 1) -> Hop:
        if key not in self._named:
            self._named[key] = Lane(spec, rate, room)
            self.lanes = sorted(self._named.values(), key=lambda lane: lane.priority)
        return Hop(self, self._named[key], rate, room, weight, most=min(rate * self.fastest, self._named[key].limit))

    def speed(self, start: float, end: float | None = None) -> float:
        """Work a second, then or for a short while from then."""
        return 1

    def varies(self, now: float) -> bool:
        """Whether a sender's share may well grow before long."""
        return bool(self._jobs or self.lasting or self.quiet_at > now)

    def _time_for(self, work: float, now: float) -> float:
        return work

    def _head_start(self, sender: Sender, hop: Hop, now: float) -> float:
        """The work that joins the backlog before the rest is shared."""
        return math.inf

    def _shares(self, now: float, eager: Hop | None = None, on_average: bool = False) -> list[float]:
        """By lane. `eager` takes all that it can. `on_average` counts flights by their load, not as they are now."""
        speed, wants = self.speed(now), []
        for lane in self.lanes:
            rate, demand = lane.rate, lane.flood + lane.steady
            if eager and eager.lane is lane:
                rate, demand = (rate * lane.senders + eager.rate) / (lane.senders + 1), math.inf
            elif lane.sharers or (lane.backlog and not on_average):
                demand = math.inf
            if on_average:
                demand += lane.recent_load(now)
            wants.append((lane.priority, lane.guaranteed / rate / speed, min(demand, lane.limit / rate) / speed))
        return share_out(wants)

    def _offered(self, hop: Hop, now: float, on_average: bool = False) -> float:
        """Work a second that its lane could have."""
        lane = hop.lane
        for other in self.lanes:
            if other is not lane and (other.senders or other.backlog or (on_average and other.flown)):
                return self._shares(now, hop, on_average)[self.lanes.index(lane)] * self.speed(now)
        speed, limit = self.speed(now), lane.limit / hop.rate
        return speed if speed < limit else limit

    def refresh(self, hop: Hop, now: float) -> float:
        lane, hop.version = hop.lane, self.version
        crowded = lane.flood or lane.backlog or (lane.steady and not self.fifo)
        hop.alone = 0 if crowded else self._offered(hop, now) * hop.rate
        return hop.alone

    def queueing(self, hop: Hop, now: float, until: float) -> tuple[float, float, float, float]:
        """In bytes: the room left, the rates at which the queue empties and fills, and what stands in it."""
        lane = hop.lane
        if self.quiet_at > now or self._flooded:
            self._advance(now)
        drain = self._offered(hop, now, on_average=True) * hop.rate
        if not self.fifo:
            return hop.room, drain, 0, 0
        # A flight joins the backlog whole, but what its sender has not let out by then takes no room.
        early = sum(job.work * job.sender.unsent(until) for job in lane.queue) if lane.queue else 0
        queued, standing = max(lane.backlog - early, 0) * hop.rate, min(lane.standing * hop.rate, hop.room)
        fill = lane.flood * hop.rate + (drain if lane.sharers else 0)
        return max(hop.room - queued - standing, 0), drain, fill, standing

    def spill(self, lane: Lane, packets: float, random: Callable[[], float]) -> None:
        """A flight has made the queue overflow, and those who stand in it lose this many packets too."""
        for *_, job in lane.sharers:
            if random() < -math.expm1(-packets / len(lane.sharers)):
                eased = min(job.sender.back_off() / job.hop.rate, job.standing)
                job.standing, lane.standing = job.standing - eased, max(lane.standing - eased, 0)

    def wait(self, hop: Hop, now: float) -> float:
        """For one small frame, such as an acknowledgement."""
        if not (self.fifo and (hop.lane.backlog or hop.lane.standing or hop.lane.flood)):
            return 0
        room, drain, _, _ = self.queueing(hop, now, now)
        return (hop.room - room) / drain if drain else self.medium.buffer

    def outlook(self, hop: Hop, now: float) -> float:
        """The bytes a second that a new long transfer can expect."""
        lane = hop.lane
        if self.quiet_at > now:
            self._advance(now)
        share = self._offered(hop, now, on_average=True) - lane.flood - lane.recent_load(now)
        if lane.senders:
            share = lane.fair_level(share, lane.weight + hop.weight) * hop.weight
        return share * hop.rate if share > 0 else 0

    def stream(self, hop: Hop, rate: float, senders: int, now: float, flood: bool = False) -> None:
        """Adds a load of so many bytes a second, or with both numbers negative takes it away."""
        lane = hop.lane
        self._flooded = self._flooded or flood
        if moving := self._jobs or self._flooded or (self.quiet_at > now and self.lone_work == math.inf):
            self._advance(now)
        lane.enrol(hop, senders, now)
        if flood and self.fifo:
            lane.flood = _tidy(lane.flood + rate / hop.rate)
        else:
            lane.steady_weight += senders * hop.weight
            lane.steady += rate / hop.rate
            if lane.steady_weight < NOTHING:
                lane.steady = lane.steady_weight = 0
        self.version += 1
        if moving:
            self._divide(now)

    def crowded_out(self, now: float) -> list[Sender]:
        """Those whose lasting streams no longer fit."""
        speed = self.speed(now)
        if (
            not self._jobs
            and sum(lane.flood + lane.steady + lane.load for lane in self.lanes) < speed / 2
            and all(lane.limit == math.inf for lane in self.lanes)
        ):
            return []
        short = [
            lane
            for lane, share in zip(self.lanes, self._shares(now, on_average=True), strict=True)
            if lane.sharers or share * speed < lane.flood + lane.steady + lane.load - NOTHING
        ]
        return [sender for sender, lane in self.lasting.items() if lane in short] if short else []

    def long_senders(self) -> list[Sender]:
        return [*self.lasting, *(job.sender for lane in self.lanes for *_, job in lane.sharers)]

    def add(self, sender: Sender, hop: Hop, size: float, now: float, standing: float | None = None) -> None:
        """A flight, or given the bytes that it keeps `standing` in the queue, a long transfer."""
        self._advance(now)
        work = size / hop.rate
        first = 0 if self.fifo and standing is not None else min(self._head_start(sender, hop, now), work)
        self._admit(Transfer(sender, hop, work, work - first, (standing or 0) / hop.rate), first, now)
        self._divide(now)

    def add_long(self, sender: Sender, hop: Hop, size: float, standing: float, now: float) -> float | None:
        """Returns when it will be done, if it is alone; it is then told nothing unless that changes."""
        if self.quiet_at <= now and not hop.lane.senders and not self.lasting and self.refresh(hop, now):
            self.lone, self.lone_work = (sender, hop, now, size / hop.rate, standing / hop.rate), math.inf
            self.quiet_at = now + size / hop.alone
            return self.quiet_at
        self.add(sender, hop, size, now, standing)
        return None

    def withdraw(self, sender: Sender, now: float) -> float:
        """Returns the share of its job that was left."""
        self._advance(now)
        left = 0.0
        for lane in self.lanes:
            for job in [job for job in lane.queue if job.sender is sender]:
                lane.queue.remove(job)
                left = min(job.done_at - lane.cleared + job.to_share, job.work) / job.work
                self._dismiss(job, now)
            for entry in [entry for entry in lane.sharers if entry[2].sender is sender]:
                lane.sharers.remove(entry)
                heapify(lane.sharers)
                left = (entry[0] - lane.level) * entry[2].hop.weight / entry[2].work
                self._unshare(entry[2])
                self._dismiss(entry[2], now)
        self._divide(now)
        return left

    def _admit(self, job: Transfer, first: float, now: float) -> None:
        lane = job.hop.lane
        lane.enrol(job.hop, 1, now)
        job.sender.pending += 1
        self._jobs += 1
        if first > NOTHING or job.to_share <= NOTHING:
            lane.backlog += first
            job.done_at = lane.cleared + lane.backlog
            lane.queue.append(job)
        else:
            self._share(job)

    def _dismiss(self, job: Transfer, now: float) -> None:
        job.hop.lane.enrol(job.hop, -1, now)
        self._jobs -= 1

    def _share(self, job: Transfer) -> None:
        lane = job.hop.lane
        lane.weight += job.hop.weight
        lane.standing += job.standing
        heappush(lane.sharers, (lane.level + job.to_share / job.hop.weight, next(_order), job))

    def _unshare(self, job: Transfer) -> None:
        lane = job.hop.lane
        if lane.sharers:
            lane.weight, lane.standing = lane.weight - job.hop.weight, lane.standing - job.standing
        else:
            lane.weight = lane.standing = lane.level = 0

    def _advance(self, now: float) -> None:
        """Timers see to it that no share has changed since the last time."""
        if now > self._at:
            span, speed = now - self._at, self.speed(self._at, now)
            for lane in self.lanes:
                if lane.backlog or lane.flood > lane.share * speed:
                    lane.cleared += (done := lane.share * speed * span)
                    full = max(lane.room / lane.rate, lane.backlog)
                    lane.backlog = min(max(lane.backlog + lane.flood * span - done, 0), full)
                elif lane.sharers:
                    lane.level += lane.rise * speed * span
            self._at = now
        if self.lone:
            (sender, hop, began, work, standing), end = self.lone, self.quiet_at
            self.lone, self.lone_work = None, 0
            if end > now:
                left = work * (end - now) / (end - began)
                first = left if self.fifo and standing is None else 0
                self._admit(Transfer(sender, hop, work, left - first, standing or 0), first, began)
                self._divide(now)

    def _divide(self, now: float) -> None:
        busy = [lane for lane in self.lanes if lane.senders or lane.backlog]
        speed, soonest = self.speed(now), math.inf
        if len(busy) == 1:
            busy[0].share = min(1, busy[0].limit / busy[0].rate / speed)
        elif busy:
            for lane, share in zip(self.lanes, self._shares(now), strict=True):
                lane.share = share
        for lane in busy:
            spare = lane.share - lane.flood / speed
            if lane.backlog:
                if lane.queue and lane.share:
                    soonest = min(soonest, (lane.queue[0].done_at - lane.cleared) / lane.share)
                if spare > 0:
                    soonest = min(soonest, lane.backlog / spare)
            elif lane.queue:
                soonest = 0
            elif lane.sharers:
                lane.rise = lane.fair_level(max(spare, 0) * speed, lane.weight) / speed
                if lane.rise > 0:
                    soonest = min(soonest, (lane.sharers[0][0] - lane.level) / lane.rise)
        self.version += 1
        self.quiet_at = math.inf if self._jobs else now
        delay = max(self._time_for(max(soonest, 0), now), NOTHING)
        if abs(now + delay - self._due) > NOTHING:
            self._due = now + delay
            self._timer = self._clock.after(delay, self._ring) if delay < math.inf else None

    def _ring(self, timer: object) -> None:
        if timer is not self._timer:
            return
        self._due, done = math.inf, []
        self._advance(now := self._clock.now)
        for lane in self.lanes:
            lane.backlog = _tidy(lane.backlog)
            while lane.queue and (not lane.backlog or lane.queue[0].done_at <= lane.cleared + NOTHING):
                if (job := lane.queue.popleft()).to_share > NOTHING:
                    self._share(job)
                else:
                    done.append((job, lane.share))
            while lane.sharers and lane.sharers[0][0] <= lane.level * (1 + 1e-14) + NOTHING:
                self._unshare(job := heappop(lane.sharers)[2])
                done.append((job, lane.rise * job.hop.weight))
        for job, _ in done:
            self._dismiss(job, now)
        self._divide(now)
        for job, share in done:
            job.sender.served(job.hop, now - job.work / max(share * self.speed(now), NOTHING), now)

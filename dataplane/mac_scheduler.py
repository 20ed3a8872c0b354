"""One direction of a cell: slot by slot, resource blocks go to slices by their claims and to devices by a scheduler."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ..topologies import radio
from ..topologies.radio import FULL_FRAME, SLOT
from ..topologies.schema import Cell, Slice
from .channel import LIMIT_CREDIT, Channel, Queue, SliceShaper, Target, take_until
from .scheduling_policies import SCHEDULERS

HARQ_ROUND_TRIP = 0.004  # from a failed slot's start until the block may be sent again
MEMORY = 0.1  # the time constant of a device's average rate
_GUARANTEE_CREDIT = 0.1  # seconds of its guarantee that a slice may catch up on, as after an outage
_LEAST_FRAMES = 32  # however poor its signal, a modem holds TCP's first window


def _fastest(cell: Cell, direction: radio.Direction, cqi: int) -> float:
    return supply.fastest if (supply := cell.supply.get(direction)) else cell.peak(direction, cqi)


def bearer_room(cell: Cell, direction: radio.Direction, cqi: int, limit: float) -> float:
    """Bytes in a device's buffer: its time at the fastest that it can drain. `limit` is in bytes a second."""
    return max(cell.buffer * min(_fastest(cell, direction, cqi) / 8, limit), _LEAST_FRAMES * FULL_FRAME)


@dataclass(slots=True, eq=False)
class _Block:
    """A transport block: what one device sends in one slot."""

    bearer: "Bearer[Any]"
    frames: list[bytes] = field(default_factory=list)  # those that it completes
    size: int = 0  # resource blocks times symbols
    left: int = 0  # of that, still to be sent again
    retry_at: float = 0
    received: bool = False


class CellSlice(SliceShaper):
    """A slice's place in the cell."""

    __slots__ = ("bearers", "needs_request", "retries")

    def __init__(self, spec: Slice) -> None:
        super().__init__(spec)
        self.needs_request = not spec.low_latency  # or it has a configured grant
        self.bearers: list[Bearer[Any]] = []  # those with frames
        self.retries: deque[_Block] = deque()


class Bearer(Queue[Target]):
    """A device's buffer. It is the Contender that schedulers see."""

    __slots__ = ("average", "averaged_at", "backlog", "begun", "blocks", "flow", "name", "rate", "ready_at", "waited")

    def __init__(
        self, air: "MacScheduler[Target]", room: float, target: Target, name: str, flow: CellSlice, rate: float
    ) -> None:
        super().__init__(air, room, target)
        self.name, self.flow, self.rate = name, flow, rate
        self.backlog = 0
        self.begun = 0.0  # bytes of its first frame that earlier blocks took
        self.ready_at = 0.0
        self.average = self.averaged_at = self.waited = 0.0
        self.blocks: deque[_Block] = deque()  # sent, but not yet passed on in order

    def remember(self, now: float) -> None:
        self.average *= math.exp((self.averaged_at - now) / MEMORY)
        self.averaged_at = now


class MacScheduler(Channel[Target]):
    def __init__(self, cell: Cell, direction: radio.Direction, seed: str) -> None:
        super().__init__(cell, seed, least_wait=SLOT)
        self.origin = math.inf  # when its trace begins
        self._cell, self._direction = cell, direction
        self._score = SCHEDULERS[cell.scheduler]
        self._supply, self._errors = cell.supply.get(direction), cell.block_errors(direction)
        self._request_delay = cell.request_delay if direction == "U" else 0
        self._symbols = symbols = radio.symbols(direction, cell.tdd)
        self._period = period = len(symbols)
        self._slots_to_wait = [next(k for k in range(period) if symbols[(at + k) % period]) for at in range(period)]
        self._width = radio.resource_blocks(cell.bandwidth)
        # Times a rate in bits a second, the bytes that one resource block carries in one symbol.
        self._bytes_per_rate = period * SLOT / 8 / sum(symbols) / self._width
        self._slot = 0  # the first that is undecided, counted from time 0
        self._ready_at = math.inf  # of anything that waits
        self._waiting: list[CellSlice] = []
        self._sending: dict[object, _Block] = {}
        self._retried: list[_Block] = []

    def bearer(self, name: str, flow: CellSlice, cqi: int, target: Target) -> Bearer[Target]:
        rate = _fastest(self._cell, self._direction, cqi)
        return Bearer(self, bearer_room(self._cell, self._direction, cqi, flow.limit), target, name, flow, rate)

    def release(self, bearer: Bearer[Target], now: float) -> list[tuple[float, bytes]]:
        """Takes away all that the device has not got across, in order, with the times at which to offer it anew."""
        self._advance(now)
        frames = [(now, frame) for block in bearer.blocks for frame in block.frames]
        frames += [(now, frame) for _, _, frame in bearer.frames]
        frames += [(at, frame) for at, lane, frame in self._offered if lane is bearer]
        self._offered = [entry for entry in self._offered if entry[1] is not bearer]
        flow = bearer.flow
        flow.bearers = [other for other in flow.bearers if other is not bearer]
        flow.retries = deque(block for block in flow.retries if block.bearer is not bearer)
        bearer.room += bearer.backlog
        bearer.backlog, bearer.begun = 0, 0
        bearer.frames.clear()
        bearer.blocks.clear()
        return frames

    def _next_slot(self) -> int | None:
        soonest = min(self._ready_at, self._offered[0][0]) if self._offered else self._ready_at
        if soonest == math.inf:
            return None
        slot = max(math.ceil(soonest / SLOT), self._slot)
        return slot + self._slots_to_wait[slot % self._period]

    def _next_start(self) -> float:
        slot = self._next_slot()
        return math.inf if slot is None else slot * SLOT

    def _advance(self, until: float) -> None:
        while (slot := self._next_slot()) is not None and slot * SLOT <= until:
            self._slot = slot + 1
            self._enqueue(slot * SLOT)
            self._schedule(slot)

    def _enqueue(self, until: float) -> None:
        for entry in take_until(self._offered, until):
            at, bearer, frame = entry
            size = len(frame)
            if size > bearer.room:
                self.overflowed += 1
                continue
            if not bearer.backlog:
                flow = bearer.flow
                # While it has a backlog, its blocks report what more has come, so only an idle device must ask.
                bearer.ready_at = max(bearer.ready_at, at + self._request_delay * flow.needs_request)
                if not flow.bearers:
                    flow.wake(at, self._rounds)
                    if flow not in self._waiting:
                        self._waiting.append(flow)
                flow.bearers.append(bearer)
            bearer.frames.append(entry)
            bearer.backlog += size
            bearer.room -= size

    def _traced_rate(self, slot: int) -> float | None:
        """A trace is read once a TDD period, and the period's symbols share what it gives."""
        if not self._supply:
            return None
        start, length = (slot - slot % self._period) * SLOT - self.origin, self._period * SLOT
        if start < -length:
            return self._supply.mean
        return (self._supply.bits_by(start + length) - self._supply.bits_by(start)) / length

    def _schedule(self, slot: int) -> None:
        now, free, flows = slot * SLOT, self._width, self._waiting
        symbols, traced = self._symbols[slot % self._period], self._traced_rate(slot)
        if traced is None or traced > 1:
            flows.sort(key=lambda flow: (flow.priority, flow.turn))
            for flow in flows:
                if free and flow.guarantee_at <= now + SLOT:
                    flow.guarantee_at = max(flow.guarantee_at, now - _GUARANTEE_CREDIT)
                    owed = (now + SLOT - flow.guarantee_at) * flow.guaranteed
                    free, sent = self._grant(flow, now, free, symbols, traced, owed)
                    flow.guarantee_at += sent / flow.guaranteed
            for flow in flows:
                if before := free:
                    free, _ = self._grant(flow, now, free, symbols, traced, math.inf)
                    if free < before:
                        self._rounds[flow.priority] = flow.turn
                        flow.turn += (before - free) * symbols
            self._receive(now)
        self._waiting = flows = [flow for flow in flows if flow.bearers or flow.retries]
        if flows and not free:
            self._ready_at = now
        else:
            moments = [bearer.ready_at for flow in flows for bearer in flow.bearers]
            self._ready_at = min(
                moments + [flow.retries[0].retry_at for flow in flows if flow.retries], default=math.inf
            )

    def _grant(
        self, flow: CellSlice, now: float, free: int, symbols: int, traced: float | None, most: float
    ) -> tuple[int, float]:
        """Retransmissions, then up to `most` new bytes. Returns the resource blocks left, and the new bytes."""
        while free and flow.retries and (block := flow.retries[0]).retry_at <= now:
            taken = min(free, math.ceil(block.left / symbols))
            free, block.left = free - taken, block.left - taken * symbols
            if block.left <= 0:
                self._retried.append(flow.retries.popleft())
        if flow.limit < math.inf:
            flow.limit_at = max(flow.limit_at, now - LIMIT_CREDIT)
            most = min(most, (now + SLOT - flow.limit_at) * flow.limit)
        if not free or most <= 0:
            return free, 0
        ready = [bearer for bearer in flow.bearers if bearer.ready_at <= now]
        for bearer in ready:
            bearer.remember(now)
            bearer.rate, bearer.waited = traced or bearer.rate, now - bearer.frames[0][0]
        if len(ready) > 1:
            ready.sort(key=self._score, reverse=True)
        sent = 0.0
        for bearer in ready:
            each = bearer.rate * self._bytes_per_rate * symbols
            waiting = bearer.backlog - bearer.begun
            taken = min(free, math.ceil(min(waiting, most - sent) / each))
            free, sent = free - taken, sent + (size := min(taken * each, waiting))
            self._fill(bearer, size, taken * symbols)
            flow.held += size * bearer.waited
            flow.carried += size
            if not free or sent >= most:
                break
        flow.limit_at += sent / flow.limit
        return free, sent

    def _fill(self, bearer: Bearer[Any], size: float, resources: int) -> None:
        if not (block := self._sending.get(bearer)):
            block = self._sending[bearer] = _Block(bearer)
            bearer.blocks.append(block)
        block.size += resources
        bearer.average += size * 8 / MEMORY
        frames, credit, completed = bearer.frames, bearer.begun + size + 1e-6, 0
        while frames and completed + len(frame := frames[0][2]) <= credit:
            frames.popleft()
            block.frames.append(frame)
            completed += len(frame)
        bearer.backlog -= completed
        bearer.room += completed
        bearer.begun = credit - completed if frames else 0
        if not frames:
            bearer.flow.bearers.remove(bearer)

    def _receive(self, now: float) -> None:
        """Each block of the slot fails or not. A failed one holds back its device's later frames, as PDCP does."""
        for block in (*self._retried, *self._sending.values()):
            bearer = block.bearer
            if self._errors and self._random() < self._errors:
                block.left, block.retry_at = block.size, now + HARQ_ROUND_TRIP - SLOT / 2
                bearer.flow.retries.append(block)
                continue
            block.received = True
            while bearer.blocks and bearer.blocks[0].received:
                for frame in bearer.blocks.popleft().frames:
                    self._send(now, frame, bearer.target)
        self._retried.clear()
        self._sending.clear()

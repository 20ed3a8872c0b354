"""The gNB's MAC scheduler for one direction of a cell.

In each slot, the physical resource blocks (PRBs) go to slices by their GFBR, priority and MFBR, and within a slice to
UEs by the cell's scheduling policy. HARQ sends again the transport blocks that fail.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from .channel import MFBR_CREDIT, Channel, Queue, SliceShaper, Target, take_until
from .constants import FULL_FRAME, SLOT
from .parameters import CellParameters, SliceParameters

HARQ_ROUND_TRIP = 0.004  # The time from the start of a failed slot until its block may be sent again.
AVERAGING_TIME = 0.1  # The time constant of a UE's average rate.
_GFBR_CREDIT = 0.1  # A slice may catch up on this many seconds of its GFBR, as after an outage.
_MIN_BUFFER_FRAMES = 32  # However poor its signal, a modem holds TCP's initial window.


def _peak_rate(cell: CellParameters, cqi: int) -> float:
    return cell.trace.peak_rate if cell.trace else cell.peak_rates[cqi]


def bearer_capacity(cell: CellParameters, cqi: int, mfbr: float) -> float:
    """Return the size in bytes of a UE's buffer, which holds the cell's buffer time at the UE's highest rate.

    `mfbr` is in bytes a second.
    """
    return max(cell.buffer * min(_peak_rate(cell, cqi) / 8, mfbr), _MIN_BUFFER_FRAMES * FULL_FRAME)


@dataclass(slots=True, eq=False)
class _TransportBlock:
    """What one UE sends or is sent in one slot."""

    bearer: "Bearer[Any]"
    frames: list[bytes] = field(default_factory=list)  # The frames whose last byte it carries.
    prb_symbols: int = 0  # Its size on the air: PRBs times symbols.
    to_retransmit: int = 0  # The part of that size which HARQ has still to send again.
    retransmit_at: float = 0
    received: bool = False


class CellSlice(SliceShaper):
    """A slice's shaper in a cell, with its backlogged UEs and its HARQ retransmissions."""

    __slots__ = ("backlogged", "configured_grant", "harq_queue")

    def __init__(self, parameters: SliceParameters) -> None:
        super().__init__(parameters)
        self.configured_grant = parameters.configured_grant
        self.backlogged: list[Bearer[Any]] = []
        self.harq_queue: deque[_TransportBlock] = deque()


class Bearer(Queue[Target]):
    """A UE's radio bearer and its buffer. Scheduling policies see it as a `Contender`."""

    __slots__ = (
        "average",
        "averaged_at",
        "backlog",
        "blocks",
        "cell_slice",
        "name",
        "rate",
        "ready_at",
        "segmented_bytes",
        "waited",
    )

    def __init__(
        self,
        mac: "MacScheduler[Target]",
        capacity: float,
        target: Target,
        name: str,
        cell_slice: CellSlice,
        rate: float,
    ) -> None:
        super().__init__(mac, capacity, target)
        self.name = name
        self.cell_slice = cell_slice
        self.rate = rate
        self.backlog = 0
        self.segmented_bytes = 0.0  # The part of its first frame that earlier blocks carried.
        self.ready_at = 0.0  # The earliest time at which it can be granted PRBs.
        self.average = 0.0
        self.averaged_at = 0.0
        self.waited = 0.0
        self.blocks: deque[_TransportBlock] = deque()  # These were sent, but are not yet delivered in order.

    def decay_average(self, now: float) -> None:
        """Age the average rate by the time that has passed since it was last aged."""
        self.average *= math.exp((self.averaged_at - now) / AVERAGING_TIME)
        self.averaged_at = now


class MacScheduler(Channel[Target]):
    """The uplink or the downlink of a cell."""

    def __init__(self, cell: CellParameters, seed: str) -> None:
        super().__init__(cell, seed, transmission_time=SLOT)
        self.trace_start = math.inf
        self._cell = cell
        self._period = len(cell.symbols)  # The number of slots in the TDD pattern.
        # For each slot of the pattern, this is the distance to the next slot that has symbols for this direction.
        self._slots_to_wait = [
            next(wait for wait in range(self._period) if cell.symbols[(slot + wait) % self._period])
            for slot in range(self._period)
        ]
        # Multiplied by a UE's rate in bit/s, this gives the bytes that one PRB carries in one symbol.
        self._bytes_per_rate = self._period * SLOT / 8 / sum(cell.symbols) / cell.prbs
        self._slot = 0  # The first slot that is not yet scheduled, counted from time 0.
        self._ready_at = math.inf  # The earliest time at which anything queued can be sent.
        self._active: list[CellSlice] = []
        self._new_blocks: dict[object, _TransportBlock] = {}  # By bearer, for the current slot.
        self._retransmitted: list[_TransportBlock] = []

    def bearer(self, name: str, cell_slice: CellSlice, cqi: int, target: Target) -> Bearer[Target]:
        """Make the bearer of a UE, whose frames will arrive at `target`."""
        capacity = bearer_capacity(self._cell, cqi, cell_slice.mfbr)
        return Bearer(self, capacity, target, name, cell_slice, _peak_rate(self._cell, cqi))

    def release(self, bearer: Bearer[Target], now: float) -> list[tuple[float, bytes]]:
        """Empty a bearer, and return its undelivered frames in order, each with the time at which to offer it again."""
        self._advance(now)
        frames = [(now, frame) for block in bearer.blocks for frame in block.frames]
        frames += [(now, frame) for _, _, frame in bearer.frames]
        frames += [(at, frame) for at, queue, frame in self._offered if queue is bearer]
        self._offered = [offer for offer in self._offered if offer[1] is not bearer]
        cell_slice = bearer.cell_slice
        cell_slice.backlogged = [other for other in cell_slice.backlogged if other is not bearer]
        cell_slice.harq_queue = deque(block for block in cell_slice.harq_queue if block.bearer is not bearer)
        bearer.free_bytes += bearer.backlog
        bearer.backlog = 0
        bearer.segmented_bytes = 0
        bearer.frames.clear()
        bearer.blocks.clear()
        return frames

    def _next_slot(self) -> int | None:
        """Return the next slot in which anything can be sent, or None if the cell is empty."""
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
        for offer in take_until(self._offered, until):
            at, bearer, frame = offer
            size = len(frame)
            if size > bearer.free_bytes:
                self.overflowed += 1
                continue
            if not bearer.backlog:
                cell_slice = bearer.cell_slice
                # Only an idle UE needs a scheduling request. A backlogged one reports its buffer status in its blocks.
                granted_at = at if cell_slice.configured_grant else at + self._cell.request_delay
                bearer.ready_at = max(bearer.ready_at, granted_at)
                if not cell_slice.backlogged:
                    cell_slice.activate(at, self._virtual_times)
                    if cell_slice not in self._active:
                        self._active.append(cell_slice)
                cell_slice.backlogged.append(bearer)
            bearer.frames.append(offer)
            bearer.backlog += size
            bearer.free_bytes -= size

    def _trace_rate(self, slot: int) -> float | None:
        """Return the trace's mean rate over the TDD period of that slot, or None if the cell has no trace."""
        trace = self._cell.trace
        if not trace:
            return None
        start = (slot - slot % self._period) * SLOT - self.trace_start
        length = self._period * SLOT
        if start < -length:
            return trace.mean
        return (trace.bits_by(start + length) - trace.bits_by(start)) / length

    def _schedule(self, slot: int) -> None:
        """Share out one slot's PRBs: first to the slices that are behind on their GFBR, and then by priority."""
        now = slot * SLOT
        free_prbs = self._cell.prbs
        symbols = self._cell.symbols[slot % self._period]
        trace_rate = self._trace_rate(slot)
        active = self._active
        if trace_rate is None or trace_rate > 1:
            active.sort(key=lambda cell_slice: (cell_slice.priority, cell_slice.virtual_time))
            for cell_slice in active:
                if free_prbs and cell_slice.gfbr_due_at <= now + SLOT:
                    cell_slice.gfbr_due_at = max(cell_slice.gfbr_due_at, now - _GFBR_CREDIT)
                    owed = (now + SLOT - cell_slice.gfbr_due_at) * cell_slice.gfbr
                    free_prbs, sent = self._grant(cell_slice, now, free_prbs, symbols, trace_rate, owed)
                    cell_slice.gfbr_due_at += sent / cell_slice.gfbr
            for cell_slice in active:
                if not free_prbs:
                    break
                before = free_prbs
                free_prbs, _ = self._grant(cell_slice, now, free_prbs, symbols, trace_rate, math.inf)
                if free_prbs < before:
                    self._virtual_times[cell_slice.priority] = cell_slice.virtual_time
                    cell_slice.virtual_time += (before - free_prbs) * symbols
            self._receive_blocks(now)
        active = [cell_slice for cell_slice in active if cell_slice.backlogged or cell_slice.harq_queue]
        self._active = active
        if active and not free_prbs:
            self._ready_at = now
        else:
            times = [bearer.ready_at for cell_slice in active for bearer in cell_slice.backlogged]
            times += [cell_slice.harq_queue[0].retransmit_at for cell_slice in active if cell_slice.harq_queue]
            self._ready_at = min(times, default=math.inf)

    def _grant(
        self,
        cell_slice: CellSlice,
        now: float,
        free_prbs: int,
        symbols: int,
        trace_rate: float | None,
        max_bytes: float,
    ) -> tuple[int, float]:
        """Grant PRBs to a slice's HARQ retransmissions, and then to at most `max_bytes` of new data.

        Return the PRBs that are left, and the bytes of new data.
        """
        harq_queue = cell_slice.harq_queue
        while free_prbs and harq_queue and harq_queue[0].retransmit_at <= now:
            block = harq_queue[0]
            prbs = min(free_prbs, math.ceil(block.to_retransmit / symbols))
            free_prbs -= prbs
            block.to_retransmit -= prbs * symbols
            if block.to_retransmit <= 0:
                self._retransmitted.append(harq_queue.popleft())
        if cell_slice.mfbr < math.inf:
            cell_slice.mfbr_due_at = max(cell_slice.mfbr_due_at, now - MFBR_CREDIT)
            max_bytes = min(max_bytes, (now + SLOT - cell_slice.mfbr_due_at) * cell_slice.mfbr)
        if not free_prbs or max_bytes <= 0:
            return free_prbs, 0
        ready = [bearer for bearer in cell_slice.backlogged if bearer.ready_at <= now]
        for bearer in ready:
            bearer.decay_average(now)
            bearer.rate = trace_rate or bearer.rate
            bearer.waited = now - bearer.frames[0][0]
        if len(ready) > 1:
            ready.sort(key=self._cell.scheduler, reverse=True)
        sent = 0.0
        for bearer in ready:
            bytes_per_prb = bearer.rate * self._bytes_per_rate * symbols
            unsent = bearer.backlog - bearer.segmented_bytes
            prbs = min(free_prbs, math.ceil(min(unsent, max_bytes - sent) / bytes_per_prb))
            size = min(prbs * bytes_per_prb, unsent)
            free_prbs -= prbs
            sent += size
            self._fill_block(bearer, size, prbs * symbols)
            cell_slice.byte_seconds += size * bearer.waited
            cell_slice.sent_bytes += size
            if not free_prbs or sent >= max_bytes:
                break
        cell_slice.mfbr_due_at += sent / cell_slice.mfbr
        return free_prbs, sent

    def _fill_block(self, bearer: Bearer[Any], size: float, prb_symbols: int) -> None:
        """Move `size` bytes from a UE's buffer into its transport block for this slot."""
        block = self._new_blocks.get(bearer)
        if not block:
            block = _TransportBlock(bearer)
            self._new_blocks[bearer] = block
            bearer.blocks.append(block)
        block.prb_symbols += prb_symbols
        bearer.average += size * 8 / AVERAGING_TIME
        frames = bearer.frames
        credit = bearer.segmented_bytes + size + 1e-6  # Rounding must not leave a sliver of a frame behind.
        completed = 0
        while frames:
            frame = frames[0][2]
            if completed + len(frame) > credit:
                break
            frames.popleft()
            block.frames.append(frame)
            completed += len(frame)
        bearer.backlog -= completed
        bearer.free_bytes += completed
        if frames:
            bearer.segmented_bytes = credit - completed
        else:
            bearer.segmented_bytes = 0
            bearer.cell_slice.backlogged.remove(bearer)

    def _receive_blocks(self, now: float) -> None:
        """Decide which blocks of the slot fail. A failed block holds back its UE's later frames, as PDCP does."""
        bler = self._cell.bler
        for block in (*self._retransmitted, *self._new_blocks.values()):
            bearer = block.bearer
            if bler and self._random() < bler:
                block.to_retransmit = block.prb_symbols
                block.retransmit_at = now + HARQ_ROUND_TRIP - SLOT / 2
                bearer.cell_slice.harq_queue.append(block)
                continue
            block.received = True
            while bearer.blocks and bearer.blocks[0].received:
                for frame in bearer.blocks.popleft().frames:
                    self._send(now, frame, bearer.target)
        self._retransmitted.clear()
        self._new_blocks.clear()

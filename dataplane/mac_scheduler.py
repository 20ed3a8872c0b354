"""The gNB's MAC scheduler for one direction of a cell.

In each slot, the physical resource blocks (PRBs) go to slices by their GFBR, priority and MFBR, and within a slice to
UEs by the cell's scheduling policy. HARQ sends again the transport blocks that fail.
"""

import math
from typing import Final

from ..common.errors import InputError
from .bearer import Bearer, CellSlice, TransportBlock
from .channel import Channel
from .constants import FULL_FRAME, SLOT
from .packet import Packet
from .parameters import CellParameters, SliceParameters
from .queue import Queue
from .shaper import MFBR_CREDIT

HARQ_ROUND_TRIP: Final = 0.004  # The time from the start of a failed slot until its block may be sent again.
_GFBR_CREDIT: Final = 0.1  # A slice may catch up on this many seconds of its GFBR, as after an outage.
_MIN_BUFFER_FRAMES: Final = 32  # However poor its signal, a modem holds TCP's initial window.
# A packet must come this long before a slot to be sent in it. Otherwise rounding would decide about the reply to a
# packet that a slot has just delivered.
_SLOT_DEADLINE: Final = 1e-6


class MacScheduler(Channel):
    """The uplink or the downlink of a cell."""

    def __init__(self, cell: CellParameters, seed: str) -> None:
        super().__init__(cell, seed, SLOT)
        self.trace_start = math.inf
        self._cell = cell
        self._prbs = cell.prbs
        self._bler = cell.bler
        self._request_delay = cell.request_delay
        self._scheduler = cell.scheduler
        self._has_trace = cell.trace is not None
        self._pattern = list(cell.symbols)
        self._period = len(cell.symbols)  # The number of slots in the TDD pattern.
        self._seconds_per_prb_symbol = len(cell.symbols) * SLOT / sum(cell.symbols) / cell.prbs
        self._trace_period_end = -math.inf
        self._trace_rate = 0.0
        self._active: list[CellSlice] = []
        self._next_slot = 0  # The next slot in which anything can be sent, counted from time 0.
        self._next_start = math.inf  # The time of that slot, or infinity if the cell is empty.
        self._scheduled_until = -math.inf  # Every slot that begins by this time is decided.
        # The rest is the state of the slot that is being scheduled.
        self._free_prbs = 0
        self._symbols = 0
        self._blocks: list[TransportBlock] = []

    def add_slice(self, parameters: SliceParameters) -> CellSlice:
        cell_slice = CellSlice(parameters, self._level(parameters.priority))
        self._shapers.append(cell_slice)
        return cell_slice

    def _peak_rate(self, cqi: int) -> float:
        trace = self._cell.trace
        return trace.peak_rate if trace else self._cell.peak_rates[cqi]

    def _buffer_capacity(self, peak_rate: float, cell_slice: CellSlice) -> float:
        """Return the size in bytes of a UE's buffer, which holds the cell's buffer time at the UE's highest rate."""
        return max(self._cell.buffer * min(peak_rate / 8, cell_slice.mfbr), float(_MIN_BUFFER_FRAMES * FULL_FRAME))

    def add_bearer(self, name: str, cell_slice: CellSlice, cqi: int) -> Bearer:
        rate = self._peak_rate(cqi)
        bearer = Bearer(name, cell_slice, rate, Queue(self._buffer_capacity(rate, cell_slice)))
        cell_slice.bearers.append(bearer)
        return bearer

    def set_cqi(self, bearer: Bearer, cqi: int, now: float) -> None:
        """Change one UE's channel quality, to a CQI of at least 1, for the slots after now."""
        self.advance(now)
        bearer.peak_rate = self._peak_rate(cqi)
        bearer.rate = bearer.peak_rate
        bearer.queue.capacity = self._buffer_capacity(bearer.peak_rate, bearer.cell_slice)

    def configure_slice(self, cell_slice: CellSlice, parameters: SliceParameters, now: float) -> None:
        """Change a slice's rates and priority for the slots after now. None of its packets is lost."""
        self.advance(now)
        cell_slice.reconfigure(parameters, self._level(parameters.priority), now)
        cell_slice.configured_grant = parameters.configured_grant
        for bearer in cell_slice.bearers:
            bearer.queue.capacity = self._buffer_capacity(bearer.peak_rate, cell_slice)

    def release(self, bearer: Bearer, now: float) -> list[Packet]:
        """Empty a bearer, and return its undelivered packets in order."""
        self.advance(now)
        cell_slice = bearer.cell_slice
        cell_slice.backlogged = [other for other in cell_slice.backlogged if other is not bearer]
        cell_slice.harq_queue = [block for block in cell_slice.harq_queue if block.bearer is not bearer]
        return bearer.flush()

    def enqueue(self, bearer: Bearer, packet: Packet, now: float) -> bool:
        """Take a packet for that bearer, or return False if it is dropped."""
        self.advance(now + _SLOT_DEADLINE)
        cell_slice = bearer.cell_slice
        was_empty = bearer.queue.head is None
        if not bearer.queue.enqueue(packet, now):
            cell_slice.overflowed += 1
            return False
        if was_empty:
            # Only an idle UE needs a scheduling request. A backlogged one reports its buffer status in its blocks.
            granted_at = now + _SLOT_DEADLINE
            if not cell_slice.configured_grant:
                granted_at += self._request_delay
            bearer.ready_at = max(bearer.ready_at, granted_at)
            if not cell_slice.backlogged:
                cell_slice.activate(now)
            if not cell_slice.is_active:
                cell_slice.is_active = True
                self._active.append(cell_slice)
            cell_slice.backlogged.append(bearer)
            if bearer.ready_at < self._next_start:
                self._plan_next_slot(bearer.ready_at)
        return True

    def next_start(self) -> float:
        return self._next_start

    def advance(self, until: float) -> None:
        while self._next_start <= until:
            self._schedule(self._next_start)

    def _plan_next_slot(self, ready_at: float) -> None:
        """Find the first slot from that time on that is not yet decided and has symbols for this direction."""
        if ready_at == math.inf:
            self._next_start = math.inf
            return
        slot = math.ceil(max(ready_at, self._scheduled_until + SLOT / 2) / SLOT)
        while self._pattern[slot % self._period] == 0:
            slot += 1
        self._next_slot = slot
        self._next_start = slot * SLOT

    def _update_trace_rate(self, now: float) -> None:
        """Take the trace's mean rate over the TDD period of the present slot."""
        trace = self._cell.trace
        assert trace is not None
        length = self._period * SLOT
        period_start = now - self._next_slot % self._period * SLOT
        self._trace_period_end = period_start + length - SLOT / 2
        start = period_start - self.trace_start
        if start < -length:
            self._trace_rate = trace.mean
        else:
            self._trace_rate = (trace.bits_by(start + length) - trace.bits_by(start)) / length

    def _sort_slices(self) -> None:
        """Put the active slices in order of service. They are few, and nearly in order already."""
        active = self._active
        for last in range(1, len(active)):
            cell_slice = active[last]
            index = last
            while index > 0 and cell_slice.goes_before(active[index - 1]):
                active[index] = active[index - 1]
                index -= 1
            active[index] = cell_slice

    def _schedule(self, now: float) -> None:
        """Decide the next slot, which begins at that time, and plan the one after it."""
        self._scheduled_until = now
        self._free_prbs = self._prbs
        self._symbols = self._pattern[self._next_slot % self._period]
        if self._has_trace and now > self._trace_period_end:
            self._update_trace_rate(now)
        if not self._has_trace or self._trace_rate > 1:
            self._share_out(now)
            self._receive_blocks(now)
        ready_at = math.inf
        for index in range(len(self._active) - 1, -1, -1):
            cell_slice = self._active[index]
            if not cell_slice.backlogged and not cell_slice.harq_queue:
                cell_slice.is_active = False
                self._active.pop(index)
            elif self._free_prbs == 0:
                ready_at = now
            else:
                ready_at = min(ready_at, cell_slice.next_ready_at())
        self._plan_next_slot(ready_at)

    def _share_out(self, now: float) -> None:
        """Grant the slot's PRBs: first to the slices that are behind on their GFBR, and then by priority."""
        self._sort_slices()
        for cell_slice in self._active:
            if self._free_prbs > 0 and cell_slice.gfbr_due_at <= now + SLOT:
                cell_slice.gfbr_due_at = max(cell_slice.gfbr_due_at, now - _GFBR_CREDIT)
                owed = (now + SLOT - cell_slice.gfbr_due_at) * cell_slice.gfbr
                sent = self._grant(cell_slice, now, owed)
                cell_slice.gfbr_due_at += sent / cell_slice.gfbr
        for cell_slice in self._active:
            before = self._free_prbs
            if before == 0:
                break
            self._grant(cell_slice, now, math.inf)
            if self._free_prbs < before:
                cell_slice.charge_share(float((before - self._free_prbs) * self._symbols))

    def _take_prbs(self, cell_slice: CellSlice, wanted: float) -> int:
        """Give a slice as many of the PRBs that it wants as are free, and return their number."""
        prbs = self._free_prbs if wanted >= self._free_prbs else math.ceil(wanted)
        self._free_prbs -= prbs
        cell_slice.busy_seconds += prbs * self._symbols * self._seconds_per_prb_symbol
        return prbs

    def _retransmit(self, cell_slice: CellSlice, now: float) -> None:
        harq_queue = cell_slice.harq_queue
        while self._free_prbs > 0 and harq_queue and harq_queue[0].retransmit_at <= now:
            block = harq_queue[0]
            block.to_retransmit -= self._take_prbs(cell_slice, block.to_retransmit / self._symbols) * self._symbols
            if block.to_retransmit <= 0:
                self._blocks.append(harq_queue.pop(0))

    def _rank_ready_bearers(self, cell_slice: CellSlice, now: float) -> list[Bearer]:
        ready = [bearer for bearer in cell_slice.backlogged if bearer.ready_at <= now]
        for bearer in ready:
            bearer.refresh(now)
            if self._has_trace:
                bearer.rate = self._trace_rate
        if len(ready) > 1:
            try:
                ready.sort(key=self._scheduler, reverse=True)
            except Exception as error:
                raise InputError(f"cell scheduler {self._cell.scheduler_name} failed: {error!r}") from None
        return ready

    def _grant(self, cell_slice: CellSlice, now: float, max_bytes: float) -> float:
        """Grant PRBs to a slice's HARQ retransmissions, and then to new data. Return the bytes of new data."""
        self._retransmit(cell_slice, now)
        if cell_slice.mfbr < math.inf:
            cell_slice.mfbr_due_at = max(cell_slice.mfbr_due_at, now - MFBR_CREDIT)
            max_bytes = min(max_bytes, (now + SLOT - cell_slice.mfbr_due_at) * cell_slice.mfbr)
        if self._free_prbs == 0 or max_bytes <= 0 or not cell_slice.backlogged:
            return 0.0
        sent = 0.0
        for bearer in self._rank_ready_bearers(cell_slice, now):
            bytes_per_prb = bearer.rate / 8 * self._seconds_per_prb_symbol * self._symbols
            unsent = bearer.queue.backlog - bearer.segmented_bytes
            prbs = self._take_prbs(cell_slice, min(unsent, max_bytes - sent) / bytes_per_prb)
            size = min(prbs * bytes_per_prb, unsent)
            block = self._block_for(bearer)
            block.prb_symbols += prbs * self._symbols
            bearer.fill(block, size)
            if bearer.queue.head is None:
                cell_slice.backlogged.remove(bearer)
            sent += size
            cell_slice.byte_seconds += size * bearer.waited
            if self._free_prbs == 0 or sent >= max_bytes:
                break
        cell_slice.sent_bytes += sent
        cell_slice.mfbr_due_at += sent / cell_slice.mfbr
        return sent

    def _block_for(self, bearer: Bearer) -> TransportBlock:
        """Return a UE's new transport block for this slot. What its GFBR and its share give it make one block."""
        if bearer.blocks and bearer.blocks[-1].slot == self._next_slot:
            return bearer.blocks[-1]
        block = TransportBlock(bearer, self._next_slot)
        bearer.blocks.append(block)
        self._blocks.append(block)
        return block

    def _receive_blocks(self, now: float) -> None:
        """Decide which blocks of the slot fail. A failed block holds back its UE's later packets, as PDCP does."""
        for block in self._blocks:
            bearer = block.bearer
            if self._bler > 0 and self._random() < self._bler:
                block.to_retransmit = block.prb_symbols
                block.retransmit_at = now + HARQ_ROUND_TRIP - SLOT / 2
                bearer.cell_slice.harq_queue.append(block)
                continue
            block.received = True
            while bearer.blocks and bearer.blocks[0].received:
                for _ in range(bearer.blocks.pop(0).packets):
                    self._propagate(bearer.undelivered.pop(), now)
        self._blocks.clear()

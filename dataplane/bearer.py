"""A cell's state for each slice and each UE: radio bearers, their buffers and their transport blocks."""

import math
from typing import Final

from .packet import Packet, PacketList
from .parameters import SliceParameters
from .queue import Queue
from .scheduling_policies import Contender
from .shaper import PriorityLevel, SliceShaper

AVERAGING_TIME: Final = 0.1  # The time constant of a UE's average rate.


class TransportBlock:
    """What one UE sends or is sent in one slot."""

    def __init__(self, bearer: "Bearer", slot: int) -> None:
        self.bearer = bearer
        self.slot = slot  # The slot in which it was first sent.
        self.packets = 0  # The number of packets whose last byte it carries.
        self.prb_symbols = 0  # Its size on the air: PRBs times symbols.
        self.to_retransmit = 0  # The part of that size which HARQ has still to send again.
        self.retransmit_at = 0.0
        self.received = False


class CellSlice(SliceShaper):
    """A slice's shaper in a cell, with its UEs and its HARQ retransmissions."""

    def __init__(self, parameters: SliceParameters, level: PriorityLevel) -> None:
        super().__init__(parameters, level)
        self.configured_grant = parameters.configured_grant
        self.bearers: list[Bearer] = []
        self.backlogged: list[Bearer] = []
        self.harq_queue: list[TransportBlock] = []
        self.is_active = False  # Whether the scheduler looks at it in each slot.

    def goes_before(self, other: "CellSlice") -> bool:
        if self.level is not other.level:
            return self.level.priority < other.level.priority
        return self.virtual_time < other.virtual_time

    def next_ready_at(self) -> float:
        """Return the earliest time at which it has something to send."""
        soonest = self.harq_queue[0].retransmit_at if self.harq_queue else math.inf
        for bearer in self.backlogged:
            if bearer.ready_at < soonest:
                soonest = bearer.ready_at
        return soonest


class Bearer(Contender):
    """A UE's radio bearer in one direction, with its own channel quality and its buffer."""

    def __init__(self, name: str, cell_slice: CellSlice, rate: float, queue: Queue) -> None:
        super().__init__(name, rate)
        self.cell_slice = cell_slice
        self.peak_rate = rate  # The highest rate of its channel, which sets the size of its buffer.
        self.queue = queue
        self.segmented_bytes = 0.0  # The part of its first packet that earlier blocks carried.
        self.ready_at = -math.inf  # The earliest time at which it can be granted PRBs.
        # These blocks were sent, and these packets were in them, but they are not yet delivered in order.
        self.blocks: list[TransportBlock] = []
        self.undelivered = PacketList()
        self._averaged_at = -math.inf

    def refresh(self, now: float) -> None:
        """Bring what a scheduling policy sees up to date."""
        self.average *= math.exp((self._averaged_at - now) / AVERAGING_TIME)
        self._averaged_at = now
        self.backlog = self.queue.backlog
        oldest = self.queue.head
        if oldest is not None:
            self.waited = now - oldest.at

    def fill(self, block: TransportBlock, size: float) -> None:
        """Move `size` bytes from the buffer into a transport block."""
        self.average += size * 8 / AVERAGING_TIME
        credit = self.segmented_bytes + size + 1e-6  # Rounding must not leave a sliver of a packet behind.
        first = self.queue.head
        while first is not None and first.size <= credit:
            credit -= first.size
            self.undelivered.append(self.queue.dequeue())
            block.packets += 1
            first = self.queue.head
        self.segmented_bytes = 0.0 if first is None else credit

    def flush(self) -> list[Packet]:
        """Remove and return every packet that has not been delivered, in order."""
        self.segmented_bytes = 0.0
        self.blocks.clear()
        return self.undelivered.pop_all() + self.queue.flush()

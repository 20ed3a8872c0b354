"""What one direction of a wired link and of a cell have in common: delay, jitter, loss and the packets in flight.

A channel works lazily. Callers enqueue packets in order of time, and ask it to `advance` before they take arrivals.
"""

import math
import random
from abc import ABC, abstractmethod

from .packet import Packet, PacketList
from .parameters import ChannelParameters
from .shaper import PriorityLevel, SliceShaper


class Channel(ABC):
    """One direction of a link or a cell."""

    def __init__(self, parameters: ChannelParameters, seed: str, transmission_time: float) -> None:
        self.lost = 0  # Frames lost at random.
        self.severed = 0  # Frames lost because the link had failed.
        self.min_delay = transmission_time + parameters.delay - parameters.jitter
        self.in_flight = PacketList()  # These are in order of arrival.
        self._shapers: list[SliceShaper] = []
        self._transmission_time = transmission_time
        self._loss = parameters.loss
        self._jitter_range = 2 * parameters.jitter
        self._random = random.Random(seed).random
        self._last_arrival = -math.inf
        self._levels: dict[int, PriorityLevel] = {}

    @property
    def overflowed(self) -> int:
        """The frames that were dropped at a full queue."""
        return sum([shaper.overflowed for shaper in self._shapers])

    @abstractmethod
    def next_start(self) -> float:
        """Return the earliest time at which a transmission may begin, or infinity if nothing is queued."""

    @abstractmethod
    def advance(self, until: float) -> None:
        """Make every transmission that begins by `until`. Nothing may be enqueued for an earlier time after this."""

    def next_event(self) -> float:
        """Return the earliest time at which a packet may arrive, or infinity if the channel is empty."""
        first = self.in_flight.head
        if first is not None:
            return first.at
        return self.next_start() + self.min_delay

    def take_arrival(self, now: float) -> Packet | None:
        """Remove and return the first packet that has been sent and reaches the far end by `now`, if there is one."""
        first = self.in_flight.head
        if first is None or first.at > now:
            return None
        return self.in_flight.pop()

    def _level(self, priority: int) -> PriorityLevel:
        return self._levels.setdefault(priority, PriorityLevel(priority))

    def _set_impairments(self, parameters: ChannelParameters) -> None:
        self.min_delay = self._transmission_time + parameters.delay - parameters.jitter
        self._loss = parameters.loss
        self._jitter_range = 2 * parameters.jitter

    def _propagate(self, packet: Packet, now: float) -> None:
        """Lose a packet that has been transmitted, or put it in flight."""
        if self._loss > 0 and self._random() < self._loss:
            self.lost += 1
            return
        arrival = now + self.min_delay
        if self._jitter_range > 0:
            arrival += self._jitter_range * self._random()
        if arrival < self._last_arrival:  # Neither jitter nor a change of delay reorders packets.
            arrival = self._last_arrival
        self._last_arrival = arrival
        packet.at = arrival
        self.in_flight.append(packet)

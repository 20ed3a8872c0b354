"""What a slice has in a pipe. Work is measured in seconds of the whole channel.

A slice's share goes first to its *backlog*, in order of arrival, and is otherwise divided among its *sharers*. On a
link, a flight of packets joins the backlog, and a long transfer is a sharer. In a cell, the backlog is the head start
that the scheduler gives a device that was idle. *Streams* are loads of a fixed rate, which something else holds back.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ...topologies.schema import Slice

if TYPE_CHECKING:
    from .pipe import Pipe

_LOAD_SPAN = 1.0  # seconds over which the load of flights is averaged


class Sender(Protocol):
    pending: int  # the things that its flight still waits for

    def recent_airtime(self, now: float) -> float: ...
    def unsent(self, at: float) -> float: ...
    def served(self, hop: "Hop", began: float, now: float) -> None: ...
    def disturb(self) -> None: ...
    def back_off(self) -> float: ...


class Lane:
    """A slice's place in a pipe."""

    def __init__(self, spec: Slice, rate: float, room: float) -> None:
        self.priority = spec.quality.priority
        self.guaranteed, self.limit = spec.guaranteed / 8, (spec.limit or math.inf) / 8
        self.share = 0.0
        self.backlog = self.cleared = 0.0  # work that waits, and that has left since the start
        self.queue: deque[Transfer] = deque()
        self.sharers: list[tuple[float, int, Transfer]] = []  # a heap, by the level at which each is done
        self.level = self.rise = self.weight = 0.0  # work had by a sharer of weight 1, its speed, and all their weight
        self.standing = 0.0  # what sharers keep queued on a link
        self.flood = 0.0  # work a second that joins the backlog regardless
        self.steady = self.steady_weight = 0.0  # the same for streams, which get at most a fair share
        self.rates = self.senders = 0.0  # the sum of its senders' bytes for a second of work, and their number
        self.busy_since = 0.0
        self.flown = self.flown_before = self.flown_at = self.load = 0.0  # the work of flights, and its recent rate
        self.rate, self.room = rate, room  # as a Hop's, for the senders that it has or last had

    def enrol(self, hop: "Hop", senders: int, now: float) -> None:
        if not self.senders:
            self.busy_since, self.rates = now, 0
        self.senders += senders
        self.rates += senders * hop.rate
        if self.senders:
            self.rate = self.rates / self.senders

    def fair_level(self, share: float, weight: float) -> float:
        """For each unit of the sharers' weight: what streams leave, or a fair part if that is more."""
        return max((share - self.steady) / weight, share / (weight + self.steady_weight))

    def recent_load(self, now: float) -> float:
        if now > self.flown_at + _LOAD_SPAN:
            self.load = (self.flown - self.flown_before) / (now - self.flown_at)
            self.flown_before, self.flown_at = self.flown, now
        return self.load


@dataclass(slots=True, eq=False)
class Hop:
    """The way through a pipe for one kind of device."""

    pipe: "Pipe"
    lane: Lane
    rate: float  # bytes for a second of work
    room: float  # bytes that its buffer holds
    weight: float = 1
    alone: float = 0  # bytes a second for a flight that meets no other, or 0 if that is not constant
    version: int = -1  # of the pipe, when `alone` was found
    most: float = math.inf  # bytes a second that it can ever have


@dataclass(slots=True, eq=False)
class Transfer:
    sender: Sender
    hop: Hop
    work: float
    to_share: float  # after its part in the backlog
    standing: float = 0
    done_at: float = 0  # the lane's `cleared`, or its `level`

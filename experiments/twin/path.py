"""The pipes from one device to another, with what is constant about them worked out once."""

import math
from collections.abc import Callable, Sequence

from ...controller.policy.routing import Demand
from ...dataplane.constants import FULL_FRAME
from .lane import Hop
from .pipe import Pipe
from .slots import Slots

_EVEN_ACKS = 0.002  # HyStart sees a train in acks that are at most this far apart


class Path:
    def __init__(self, hops: Sequence[Hop], slots: Slots | None, request: float, alive: bool, demand: Demand) -> None:
        """`slots` are those of the cell at one of its ends, and `request` is how long an idle device waits for them."""
        self.hops, self.slots, self.request, self.alive, self.demand = tuple(hops), slots, request, alive, demand
        self.broken_at: Pipe | None = None
        self.radio = next((hop for hop in hops if not hop.pipe.fifo), None)
        media = [hop.pipe.medium for hop in hops]
        self.jitter = sum(medium.jitter for medium in media)
        self.loss = 1 - math.prod(1 - medium.loss for medium in media)
        self.rate = min((min(hop.rate, hop.lane.limit) for hop in hops), default=math.inf)  # bytes a second
        frame_times = [FULL_FRAME / hop.rate for hop in hops if hop.pipe.fifo]
        self.frame_time = max(frame_times, default=0)
        self.delay = sum(hop.pipe.least_delay for hop in hops)
        self.crossing = sum(frame_times)  # for one frame, as each link stores it whole
        self.room = min((hop.room for hop in hops), default=math.inf)
        self.even_acks = not self.radio and 2 * FULL_FRAME / self.rate <= _EVEN_ACKS
        self.ack_delay = self.delay + request + (slots.mean_lag if slots else 0)
        # What has entered it is `sent`, plus `pace` times the time: long transfers count as they go.
        self.sent = self.pace = 0.0
        self.waited = dict.fromkeys(hops, 0.0)  # byte-seconds, at the hop that held each flight longest
        self.overflowed = dict.fromkeys(hops, 0.0)  # frames
        self.swamped = dict.fromkeys(hops, 0.0)  # those of them that met a queue which others keep full
        self.lost = self.severed = 0.0

    def until_loss(self, random: Callable[[], float], also: float = 0) -> float:
        """Packets that get through before the next is lost at random."""
        loss = self.loss + also
        return math.inf if not loss else 0 if loss >= 1 else math.log(1 - random()) / math.log1p(-loss)

    def total(self, now: float) -> float:
        return self.sent + self.pace * now

"""What a switch can be told, free of OpenFlow's message classes. Whatever no rule passes is dropped.

The first switch admits a packet, marks it with its slice, and writes a label in place of its destination MAC. Each
switch then swaps the label for the next, and the last puts the MAC back. A label is a hash of all the way that lies
ahead, detours included. So a new path never touches the rules of an old one, and any controller gives it the same.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Label = str  # written as a MAC address
ARRIVED: Label = "06:00:00:00:00:00"
# What a camera sends its cloud: images, the SYN that opens their stream, pings, and anything else.
Sort = Literal["images", "opening", "ping", "other"]


@dataclass(frozen=True)
class Admit:
    """Where packets enter the network. Endpoints that may reach the same others share a `role`."""

    port: int
    source: str
    role: int
    meter: int | None
    service: tuple[str, int] | None = None  # a guarded camera's cloud and its port
    sort: Sort = "other"


@dataclass(frozen=True)
class Drop:
    """Counts what else a camera sends; or, if it is `confined`, stops all that it does."""

    port: int
    address: str
    mac: str
    quarantined: bool


@dataclass(frozen=True)
class Meter:
    number: int
    rate: float


@dataclass(frozen=True)
class Transit:
    """Packets from another switch were admitted there."""

    port: int


@dataclass(frozen=True)
class Steer:
    role: int
    destination: str
    mark: int
    label: Label
    demand: int  # twice its number among the demands, plus one for the answers


class Way(NamedTuple):
    port: int
    label: Label


@dataclass(frozen=True)
class Swap:
    """Sends by the first of its ways whose port is alive."""

    label: Label
    ways: tuple[Way, ...]
    came_by: int | None = None  # OpenFlow sends nothing out of the port it came in by, unless told so


@dataclass(frozen=True)
class Deliver:
    destination: str
    mac: str
    port: int
    turn_back: bool = False  # between two devices of a cell


Rule = Admit | Drop | Meter | Transit | Steer | Swap | Deliver

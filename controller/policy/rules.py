"""The rules that the controller gives a switch, free of OpenFlow's message classes. Whatever no rule passes is dropped.

Forwarding works like MPLS, but the label is carried in the destination MAC address. The ingress switch admits a packet,
sets its slice's DSCP and pushes a label. Each switch then swaps the label for the next, and the egress switch pops it
by putting the MAC address back.

A label is a hash of the whole label-switched path (LSP) that lies ahead, detours included. So a new path never touches
the rules of an old one, and every controller computes the same label for it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...dataplane.constants import FULL_FRAME

_METER_BURST_TIME = 0.25
_MIN_METER_BURST_BITS = 64 * FULL_FRAME * 8

Label = str  # A label is written as a MAC address.
EXPLICIT_NULL: Label = "06:00:00:00:00:00"  # This label tells a switch that it is the egress.

# A camera sends its cloud images, the SYN that opens their connection, pings, and anything else.
PacketClass = Literal["images", "syn", "ping", "other"]


@dataclass(frozen=True)
class Admit:
    """Lets an endpoint's packets into the network. Endpoints that may reach the same peers share a `peer_group`."""

    port: int
    source: str
    peer_group: int
    meter_id: int | None
    service: tuple[str, int] | None = None  # For a guarded camera, this is its cloud's address and TCP port.
    packet_class: PacketClass = "other"


@dataclass(frozen=True)
class Drop:
    """Drops and counts what a camera sends that no Admit rule matches, or all that it sends if it is quarantined."""

    port: int
    address: str
    mac: str
    quarantined: bool


@dataclass(frozen=True)
class Meter:
    """Polices an endpoint to its slice's limit, in bits a second."""

    meter_id: int
    rate: float


def meter_burst(rate: float) -> float:
    """Return the bits that a meter lets through at once. They are many, so that a link's queue shapes TCP first."""
    return max(rate * _METER_BURST_TIME, _MIN_METER_BURST_BITS)


@dataclass(frozen=True)
class Transit:
    """Accepts the packets that come from another switch, which has already admitted them."""

    port: int


@dataclass(frozen=True)
class PushLabel:
    """Sets the DSCP and the first label of the packets from a peer group to a destination."""

    peer_group: int
    destination: str
    dscp: int
    label: Label
    counter_id: int  # This is twice the demand's index, plus one for the reverse direction.

    @property
    def demand_index(self) -> int:
        return self.counter_id // 2


class NextHop(NamedTuple):
    """An output port and the outgoing label."""

    port: int
    label: Label


@dataclass(frozen=True)
class SwapLabel:
    """Forwards a labelled packet to the first next hop whose port is live. A second next hop begins a detour."""

    label: Label
    next_hops: tuple[NextHop, ...]
    in_port: int | None = None  # OpenFlow needs a rule of its own to send a packet out of its ingress port.


@dataclass(frozen=True)
class PopLabel:
    """Restores the destination MAC address at the egress switch, and delivers the packet."""

    destination: str
    mac: str
    port: int
    hairpin: bool = False  # A packet between two UEs of one cell leaves by its ingress port.


Rule = Admit | Drop | Meter | Transit | PushLabel | SwapLabel | PopLabel

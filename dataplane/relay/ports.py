"""The kinds of TAP port. Each decides which queue a frame enters, by the frame's headers."""

from collections.abc import Callable
from typing import Final

from ..counting import FlowCounter
from .frames import Frame, Inlet

BFD_MAC: Final = b"\x00\x23\x20\x00\x00\x01"  # Open vSwitch sends BFD to this address.

# These are offsets in an Ethernet frame that carries IPv4 or ARP.
_ETHERTYPE: Final = 12
_TYPE_OF_SERVICE: Final = 15
_IP_IDENTIFICATION: Final = 18
_ARP_SENDER: Final = 22
_PROTOCOL: Final = 23
_SOURCE_ADDRESS: Final = 26
_DESTINATION_ADDRESS: Final = 30
_TRANSPORT_HEADER: Final = 34
_ARP: Final = 0x0806
_UDP: Final = 17


def _uint16(data: bytes, offset: int) -> int:
    """Return a field of two bytes, or 0 if the frame is too short to have it."""
    return data[offset] << 8 | data[offset + 1] if len(data) > offset + 1 else 0


def source_address(data: bytes) -> int:
    return _uint16(data, _SOURCE_ADDRESS) << 16 | _uint16(data, _SOURCE_ADDRESS + 2)


def dscp(data: bytes) -> int:
    return data[_TYPE_OF_SERVICE] >> 2 if len(data) > _TYPE_OF_SERVICE else 0


def is_udp(data: bytes) -> bool:
    return len(data) > _PROTOCOL and data[_PROTOCOL] == _UDP


def frame_id(data: bytes) -> int:
    """Return a number that identifies a frame, from fields that no switch rewrites. Addresses differ in two bytes."""
    hosts = _uint16(data, _SOURCE_ADDRESS + 2) << 16 | _uint16(data, _DESTINATION_ADDRESS + 2)
    ports = (_uint16(data, _TRANSPORT_HEADER) ^ _uint16(data, _TRANSPORT_HEADER + 2)) & 0x1FFF
    return (ports << 32 | hosts) << 16 | _uint16(data, _IP_IDENTIFICATION)


class TapPort:
    """The TAP device through which a switch port or an endpoint's interface meets the link engine.

    This class itself is one end of a direct wire, which has no channel, to the port `peer`.
    """

    def __init__(self, number: int, on_switch: bool) -> None:
        self.number = number
        self.on_switch = on_switch
        self.peer = -1
        self.passes_udp_early = False
        self.is_local = True  # Whether this engine reads it. Any engine may write to it.
        self.outbox: list[Frame] = []  # These have arrived, and wait to be written.
        self.counters: dict[int, FlowCounter] = {}  # An endpoint's port has one for each source address.
        self.capture: Callable[[float, bytes], None] | None = None  # This records the frames that arrive here.

    def inlet_for(self, data: bytes) -> Inlet | None:
        """Return the queue that a frame from this port enters, if there is just one."""
        return None

    def broadcast_inlets(self, data: bytes) -> list[Inlet]:
        """Return the queues for a frame that `inlet_for` had none for."""
        return []


class LinkTap(TapPort):
    """A switch's port on a wired link, which has a queue for each DSCP."""

    def __init__(self, number: int) -> None:
        super().__init__(number, True)
        self.by_dscp: list[Inlet] = []
        self.bfd: Inlet | None = None

    def inlet_for(self, data: bytes) -> Inlet | None:
        if self.bfd is not None and data.startswith(BFD_MAC):
            return self.bfd
        return self.by_dscp[dscp(data)]


class GnbTap(TapPort):
    """A switch's port to a cell."""

    def __init__(self, number: int) -> None:
        super().__init__(number, True)
        self.by_mac: dict[bytes, Inlet] = {}  # A UE that has left stays here, as its frames are forwarded over Xn.
        self.served: dict[bytes, Inlet] = {}  # Only the UEs that are on the cell now.

    def inlet_for(self, data: bytes) -> Inlet | None:
        return self.by_mac.get(data[:6])

    def broadcast_inlets(self, data: bytes) -> list[Inlet]:
        return list(self.served.values()) if data[0] & 1 else []


class UeTap(TapPort):
    """A UE's interface. The switch cannot tell a cell's UEs apart, so this holds each to its own source address."""

    def __init__(self, number: int, mac: bytes, address: bytes) -> None:
        super().__init__(number, False)
        self.uplink: Inlet | None = None  # A quarantined UE has none.
        self._address = int.from_bytes(address, "big")
        self._arp_sender = mac + address

    def inlet_for(self, data: bytes) -> Inlet | None:
        if source_address(data) == self._address:
            return self.uplink
        is_arp = _uint16(data, _ETHERTYPE) == _ARP
        if is_arp and data[_ARP_SENDER : _ARP_SENDER + len(self._arp_sender)] == self._arp_sender:
            return self.uplink
        return None

"""Forwards simulated packets as the switches' rules do: it admits them, gives them a path, and follows that path."""

import math
from typing import cast

from ..bearer import Bearer
from ..counting import Deliveries, FlowCounter
from ..event_queue import EventQueue, Timer
from ..mac_scheduler import MacScheduler
from ..packet import Packet, PacketList
from ..tcp.segment import Output, Sink, TcpPacket
from ..wired_link import LinkSlice, WiredLink
from .host import HostDelays
from .meter import Meter


class SimulatedPacket(TcpPacket):
    """A packet in the twin. One of UDP leaves TCP's header unused."""

    def __init__(self, size: int, flow: "Flow") -> None:
        super().__init__(size)
        self.flow = flow
        self.hop: Hop | None = None  # The next wired link that it must cross, if there is one.


class LinkPort(Timer):
    """A switch's port, with the direction of the link that leaves by it."""

    def __init__(self, forwarder: "Forwarder", link: WiredLink) -> None:
        super().__init__()
        self.link = link
        self.is_live = True  # As its switch sees it.
        self.tx_bytes = 0  # What the switch has sent to it, whether or not the link could carry that.
        self._forwarder = forwarder

    def wake(self, now: float) -> float:
        link = self.link
        link.advance(now)
        packet = link.take_arrival(now)
        if packet is not None:
            self._forwarder.forward(cast(SimulatedPacket, packet), now)
        return link.next_event()


class Hop:
    """One link of a label-switched path. Its switch takes the `detour` while the port is not live."""

    def __init__(self, port: LinkPort, link_slice: LinkSlice, following: "Hop | None", detour: "Hop | None") -> None:
        self.port = port
        self.link_slice = link_slice
        self.following = following
        self.detour = detour


class Route:
    """What a switch does with one slice's packets for another switch. The controller changes `first`."""

    def __init__(self, first: Hop | None) -> None:
        self.first = first
        self.byte_count = 0


class CellChannel(Timer):
    """One direction of a cell. An uplink ends at `switch`, and a downlink at the UEs."""

    def __init__(self, forwarder: "Forwarder", mac: MacScheduler, switch: int, is_uplink: bool) -> None:
        super().__init__()
        self.mac = mac
        self._forwarder = forwarder
        self._switch = switch
        self._is_uplink = is_uplink

    def wake(self, now: float) -> float:
        mac = self.mac
        mac.advance(now)
        packet = mac.take_arrival(now)
        while packet is not None:
            if self._is_uplink:
                self._forwarder.admit(cast(SimulatedPacket, packet), self._switch, now)
            else:
                self._forwarder.deliver(cast(SimulatedPacket, packet), now)
            packet = mac.take_arrival(now)
        return mac.next_event()


class RadioAccess:
    """A UE's bearer in one direction of one cell."""

    def __init__(self, events: EventQueue, channel: CellChannel, bearer: Bearer) -> None:
        self.channel = channel
        self.bearer = bearer
        self._events = events

    def enqueue(self, packet: Packet, now: float) -> bool:
        mac = self.channel.mac
        is_queued = mac.enqueue(self.bearer, packet, now)
        self._events.wake_by(self.channel, mac.next_event())
        return is_queued

    def release(self, now: float) -> list[Packet]:
        """Empty the bearer, and return its undelivered packets in order."""
        return self.channel.mac.release(self.bearer, now)


class Inbox(Timer):
    """The packets that have reached a wired device, and that it has yet to handle."""

    def __init__(self, forwarder: "Forwarder") -> None:
        super().__init__()
        self.packets = PacketList()
        self._forwarder = forwarder

    def wake(self, now: float) -> float:
        while self.packets.head is not None:
            self._forwarder.hand_to_sink(cast(SimulatedPacket, self.packets.pop()), now)
        return math.inf


class Device:
    """An endpoint. A UE has an `uplink` and a `downlink` in its present cell, and a wired device has neither."""

    def __init__(self, address: str, switch: int) -> None:
        self.address = address
        self.switch = switch  # The one to which the controller sends its traffic.
        self.uplink: RadioAccess | None = None
        self.downlink: RadioAccess | None = None
        self.inbox: Inbox | None = None  # A UE needs none, as it has until the next slot to respond.
        self.direct_route: Route | None = None  # This leads from a wired device to the others on its switch.
        self.meter: Meter | None = None
        self.is_quarantined = False
        # The guard's rules count these, of all that a camera sends besides its images.
        self.stray_bytes = 0
        self.stray_packets = 0


class Flow(Output):
    """One direction of the traffic between two devices. With no `sink` at its end, its packets are only counted."""

    def __init__(
        self, forwarder: "Forwarder", source: Device, destination: Device, slice_name: str, counter: FlowCounter
    ) -> None:
        self.source = source
        self.destination = destination
        self.slice_name = slice_name
        self.counter = counter
        self.sink: Sink | None = None
        self.is_stray = False  # Whether the guard counts it against its source.
        self.is_permitted = True
        # These hold its last route, and the two switches for which that was found.
        self.route: Route | None = None
        self.ingress = -1
        self.egress = -1
        self._forwarder = forwarder

    def new_packet(self, size: int) -> TcpPacket:
        return self._forwarder.new_packet(size, self)

    def send(self, packet: TcpPacket, now: float) -> bool:
        uplink = self.source.uplink
        if uplink is None:
            return self._forwarder.admit(cast(SimulatedPacket, packet), self.source.switch, now)
        return not self.source.is_quarantined and uplink.enqueue(packet, now)


class Forwarder:
    """All the switches of a network. `routes` are by slice, ingress switch and egress switch."""

    def __init__(self, events: EventQueue, deliveries: Deliveries, host_delays: HostDelays) -> None:
        self.host_delays = host_delays
        self.routes: dict[tuple[str, int, int], Route] = {}
        self.stray_sources: dict[Device, None] = {}  # Those whose counters have risen since this was last emptied.
        self._events = events
        self._deliveries = deliveries
        self._spare: Packet | None = None  # Delivered packets are used again, which is cheaper than making new ones.

    def new_packet(self, size: int, flow: Flow) -> SimulatedPacket:
        if self._spare is None:
            return SimulatedPacket(size, flow)
        packet = cast(SimulatedPacket, self._spare)
        self._spare = packet.next
        packet.next = None
        packet.size = size
        packet.flow = flow
        return packet

    def admit(self, packet: SimulatedPacket, switch: int, now: float) -> bool:
        """Take a packet in at its first switch, and return False if it is dropped there."""
        flow = packet.flow
        source = flow.source
        if source.is_quarantined:
            return False
        if flow.is_stray:
            source.stray_bytes += packet.size
            source.stray_packets += 1
            self.stray_sources[source] = None
        if source.meter is not None and not source.meter.admits(packet.size, now):
            return False
        if flow.ingress != switch or flow.egress != flow.destination.switch:
            self._find_route(flow, switch)
        route = flow.route
        if route is None:
            return False
        route.byte_count += packet.size
        packet.hop = route.first
        return self.forward(packet, now)

    def _find_route(self, flow: Flow, switch: int) -> None:
        flow.ingress = switch
        flow.egress = flow.destination.switch
        if not flow.is_permitted:
            return
        if switch == flow.egress and flow.source.uplink is None and flow.destination.downlink is None:
            flow.route = flow.source.direct_route
        else:
            flow.route = self.routes.get((flow.slice_name, switch, flow.egress))

    def forward(self, packet: SimulatedPacket, now: float) -> bool:
        """Pass on a packet that is at a switch, and return False if it is dropped there."""
        hop = packet.hop
        if hop is None:
            downlink = packet.flow.destination.downlink
            if downlink is None:
                self.deliver(packet, now)
                return True
            return downlink.enqueue(packet, now)
        if not hop.port.is_live and hop.detour is not None:
            hop = hop.detour
        port = hop.port
        port.tx_bytes += packet.size
        packet.hop = hop.following
        is_queued = port.link.enqueue(hop.link_slice, packet, now)
        self._events.wake_by(port, port.link.next_event())
        return is_queued

    def deliver(self, packet: SimulatedPacket, now: float) -> None:
        flow = packet.flow
        self._deliveries.count(flow.counter, packet.size, now)
        inbox = flow.destination.inbox
        if inbox is None or flow.sink is None:
            self.hand_to_sink(packet, now)
            return
        if inbox.packets.head is None:
            self._events.wake_by(inbox, now + self.host_delays.response_time())
        inbox.packets.append(packet)

    def hand_to_sink(self, packet: SimulatedPacket, now: float) -> None:
        sink = packet.flow.sink
        if sink is not None:
            sink.receive(packet, now)
        packet.next = self._spare
        self._spare = packet

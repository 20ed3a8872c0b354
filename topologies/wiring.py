"""Which channel and lane a frame takes, by the interface that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .channel import Channel, Lane, Queue
from .network import Endpoint, Network, Port
from .spec import Slice

# The bytes of an Ethernet frame with IPv4 that a choice can rest on.
_DESTINATION_MAC, _TYPE_OF_SERVICE, _SOURCE_ADDRESS = slice(0, 6), slice(15, 16), slice(26, 30)
_DEVICE_FRAMES = 32  # however poor its signal, a modem holds TCP's first window


@dataclass(eq=False, slots=True)
class Plug:
    """Where a switch port or an endpoint's interface meets the link engine."""

    descriptor: int
    on_switch: bool
    counted: bool = False  # frames that reach it are delivered uplink traffic
    peer: "Plug | None" = None  # a plain wire, with no channel
    channel: "Channel[Plug] | None" = None
    selector: slice = field(default_factory=lambda: slice(0))
    lanes: "dict[bytes, Lane[Plug]]" = field(default_factory=dict)
    default_lane: "Lane[Plug] | None" = None


@dataclass(frozen=True)
class Wiring:
    plugs: list[Plug]
    channels: dict[str, Channel[Plug]]
    into_switches: set[Channel[Plug]]


def _queues(network: Network) -> dict[str | None, Queue[Plug]]:
    """By slice, and None for unmarked frames. Without slicing they are all the same queue."""
    shared: Queue[Plug] = Queue(Slice())
    return {None: shared} | {name: Queue(spec) if network.slicing else shared for name, spec in network.slices.items()}


def wire(network: Network, taps: Mapping[Port | Endpoint, int], seed: int) -> Wiring:
    plugs = {place: Plug(descriptor, isinstance(place, Port)) for place, descriptor in taps.items()}
    channels: dict[str, Channel[Plug]] = {}
    for conversation in network.conversations:
        plugs[conversation.server].counted = True

    for trunk in network.trunks:
        for near, far in (trunk.ends, trunk.ends[::-1]):
            name, plug = f"{near.switch}:{near.number} to {far.switch}:{far.number}", plugs[near]
            plug.channel = channels[name] = channel = Channel[Plug](trunk.link, f"{seed} {name}")
            queues = _queues(network)
            lanes = {queue: channel.lane(queue, trunk.link.rate, plugs[far]) for queue in queues.values()}
            plug.selector, plug.default_lane = _TYPE_OF_SERVICE, lanes[queues[None]]
            for slice_name, mark in network.marks.items():
                plug.lanes |= {bytes([mark << 2 | ecn]): lanes[queues[slice_name]] for ecn in range(4)}

    for name, cell in network.cells.items():
        mast = plugs[network.cell_ports[name]]
        up, down = (Channel[Plug](cell, f"{seed} {name} {way}") for way in ("up", "down"))
        channels |= {f"{name} uplink": up, f"{name} downlink": down}
        up_queues, down_queues = _queues(network), _queues(network)
        mast.channel, mast.selector = down, _DESTINATION_MAC
        for device in (endpoint for endpoint in network.endpoints.values() if endpoint.cell == name):
            plug = plugs[device]
            # The switch cannot tell a cell's devices apart, so it is here that one is held to its own address.
            plug.channel, plug.selector = up, _SOURCE_ADDRESS
            rate_up, rate_down = cell.capacity("U", device.cqi), cell.capacity("D", device.cqi)
            plug.lanes[device.address.packed] = up.lane(up_queues[device.slice], rate_up, mast, _DEVICE_FRAMES)
            mast.lanes[device.mac] = down.lane(down_queues[device.slice], rate_down, plug, _DEVICE_FRAMES)

    for endpoint in network.endpoints.values():
        if not endpoint.cell:
            plugs[endpoint].peer, plugs[endpoint.port].peer = plugs[endpoint.port], plugs[endpoint]
    downlinks = {plugs[port].channel for port in network.cell_ports.values()}
    return Wiring(
        list(plugs.values()), channels, {channel for channel in channels.values() if channel not in downlinks}
    )

"""From a network to the rules of each switch. Free of I/O and of OpenFlow's message classes."""

from dataclasses import dataclass
from ipaddress import IPv4Address

from ..topologies.network import Network
from .routing import Routes


@dataclass(frozen=True)
class Admit:
    """Where a packet enters the network: let it in, and mark it with its slice whatever mark it came with."""

    port: int
    source: IPv4Address
    destination: IPv4Address
    mark: int


@dataclass(frozen=True)
class Transit:
    """Packets from another switch were admitted there."""

    port: int


@dataclass(frozen=True)
class Forward:
    destination: IPv4Address
    port: int


@dataclass(frozen=True)
class TurnBack:
    """Between two devices of a cell. OpenFlow sends nothing out of the port it came in by, unless told so."""

    destination: IPv4Address
    port: int


Rule = Admit | Transit | Forward | TurnBack


def rules(network: Network) -> dict[str, list[Rule]]:
    """By switch. Whatever no rule admits is dropped."""
    routes = Routes(network)
    found: dict[str, dict[Rule, None]] = {name: {} for name in network.switches}
    for talk in network.conversations:
        for source, target in ((talk.client, talk.server), (talk.server, talk.client)):
            first, last = source.port, target.port
            found[first.switch][Admit(first.number, source.address, target.address, network.marks[talk.slice])] = None
            for trunk, out in routes.hops(first.switch, last.switch):
                into = trunk.ends[1 - trunk.ends.index(out)]
                found[out.switch][Forward(target.address, out.number)] = None
                found[into.switch][Transit(into.number)] = None
            found[last.switch][(TurnBack if first == last else Forward)(target.address, last.number)] = None
    return {name: list(ordered) for name, ordered in found.items()}

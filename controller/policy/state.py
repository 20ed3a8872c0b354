"""Holds what the controller knows, and makes its decisions. Callers supply the time and the switches' counters."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...topologies.network import Endpoint, Link, Network, Port
from .flow_tables import FlowTableCompiler, FlowTables
from .guard import CameraCounters, Guard
from .rebalancing import LOW_WATERMARK, Balancer
from .routing import Demand, Router
from .settings import Settings

POLL_INTERVAL = 0.25  # The counters are polled at this interval, in seconds.


@dataclass(frozen=True)
class Decision:
    """An entry for the timeline. `text` continues a sentence whose subject is the controller."""

    at: float
    kind: str
    subject: str
    text: str


class ControllerState:
    """The controller's view of the network. Each decision is passed to `announce`."""

    def __init__(self, network: Network, settings: Settings, announce: Callable[[Decision], None]) -> None:
        self.network = network
        self._settings = settings
        self._announce = announce
        self.router = Router(network, settings.routing)
        self.balancer = Balancer(self.router)
        self._guard = Guard()
        self.plan = self.router.plan()
        self.down: frozenset[Link] = frozenset()
        self.moved: dict[Endpoint, Port] = {}  # This has the present port of each UE that has been handed over.
        self.quarantined: set[Endpoint] = set()
        self.disconnected: frozenset[str] = frozenset()  # These switches can be given no rules.
        self._down_ports: set[Port] = set()
        self._tables: FlowTables | None = None

    @cached_property
    def compiler(self) -> FlowTableCompiler:
        return FlowTableCompiler(self.router, self._settings.guard)

    def tables(self) -> FlowTables:
        """Return the rules that each switch should have. It is the same object until something changes."""
        if self._tables is None:
            self._tables = self.compiler.tables(self.plan.paths, self.down, self.moved, self.quarantined)
        return self._tables

    def decide(self, now: float, kind: str, subject: object, text: str) -> None:
        """Announce a decision, and have the flow tables compiled again."""
        self._tables = None
        self._announce(Decision(now, kind, str(subject), text))

    def _path_text(self, demand: Demand) -> str:
        return " > ".join(self.router.switches(demand, self.plan.paths[demand]))

    def ports_changed(self, now: float, ports: Iterable[tuple[Port, bool]]) -> None:
        """Take in whether each of these ports is live, and reroute. A link is up when both its ends are live."""
        for port, is_live in ports:
            if is_live:
                self._down_ports.discard(port)
            else:
                self._down_ports.add(port)
        down = frozenset(link for link in self.network.links if not self._down_ports.isdisjoint(link.ends))
        if down == self.down:
            return
        changed = down ^ self.down
        for link in self.network.links:
            if link not in changed:
                continue
            state = "down" if link in down else "up"
            self.decide(now, f"link_{state}", link.name, f"sees that link {link.name} is {state}")
            self.balancer.cancel_diversions_over(link)
        self.down = down
        self._reroute(now)

    def connections_changed(self, now: float, disconnected: frozenset[str]) -> None:
        """Route round the switches that have lost their connection, wherever there is another path."""
        if disconnected == self.disconnected:
            return
        self.disconnected = disconnected
        for link in self._uncontrolled_links():
            self.balancer.cancel_diversions_over(link)
        self._reroute(now)

    def _uncontrolled_links(self) -> frozenset[Link]:
        return frozenset(link for port, link in self.router.link_at.items() if port.switch in self.disconnected)

    def demands_through(self, switches: Collection[str]) -> set[int]:
        """Return the indices of the demands whose paths cross one of these switches between their two ends."""
        return {
            index
            for index, demand in enumerate(self.router.demands)
            if any(port.switch in switches for port in self.plan.paths.get(demand, ())[1:])
        }

    def _reroute(self, now: float) -> None:
        before = self.plan
        self.plan = self.router.plan(self.down, self.balancer.diverted, self._uncontrolled_links())
        for demand in self.router.demands:
            if demand not in self.plan.paths:
                if demand in before.paths:
                    self.decide(now, "no_path", demand, f"has no path for {demand}")
            elif self.plan.paths[demand] != before.paths.get(demand):
                text = f"routes {demand.slice} by {self._path_text(demand)}"
                if demand in self.plan.overbooked:
                    text += ", where its guarantee does not fit"
                self.decide(now, "reroute", demand, text)

    def handed_over(self, now: float, device: str, cell: str) -> None:
        """Switch a UE's downlink path to its new cell."""
        self.moved[self.network.endpoints[device]] = self.network.cell_ports[cell]
        self.decide(now, "path_switch", device, f"sends the traffic for {device} to cell {cell}")

    def review_cameras(self, now: float, interval: float, counts: Mapping[str, CameraCounters]) -> None:
        """Quarantine the cameras that flood or scan. `counts` are by address, and grew in the last `interval`."""
        for address, attack in self._guard.review(now, interval, counts).items():
            camera = self.compiler.guarded_cameras[address]
            if camera not in self.quarantined:
                self.quarantined.add(camera)
                self.decide(now, "confine", camera.name, f"quarantines {camera.name} for {attack}")

    def switches_to_poll(self) -> set[str]:
        """Return the switches whose port counters the balancer needs.

        These are the ends of the links that carry a path. There are none if no movable demand has another path.
        """
        if not self._settings.rebalance:
            return set()
        hops = {(demand, link) for demand, path in self.plan.paths.items() for link in self.router.links(path)}
        has_alternative = any(
            self.balancer.is_movable(demand) and self.router.find_path(demand, self.down | {link})
            for demand, link in hops
        )
        if not has_alternative:
            return set()
        return {end.switch for _, link in hops for end in link.ends}

    def watched(self) -> list[Demand]:
        """Return the demands that may have to move soon, and whose own counters the balancer therefore needs."""
        busy_links = {self.router.link_at[port] for port in self.balancer.congested_ports(LOW_WATERMARK, POLL_INTERVAL)}
        if not busy_links and not self.balancer.diverted:
            return []
        return [
            demand
            for demand, path in self.plan.paths.items()
            if self.balancer.is_movable(demand)
            and (demand in self.balancer.diverted or busy_links.intersection(self.router.links(path)))
        ]

    def review_loads(self, now: float) -> None:
        """Let the balancer move one demand, by the counters that it has been given."""
        uncontrolled = self._uncontrolled_links()
        if move := self.balancer.review(now, self.plan.paths, self.down | uncontrolled):
            demand, reason = move
            self.plan = self.router.plan(self.down, self.balancer.diverted, uncontrolled)
            self.decide(now, "rebalance", demand, f"moves {demand.slice} to {self._path_text(demand)}: {reason}")

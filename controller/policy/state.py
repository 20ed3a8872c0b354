"""What the controller knows and decides. Free of I/O: callers bring the time and the switches' counters."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...topologies.network import Endpoint, Link, Network, Port
from .flow_tables import Compiler, Tables
from .guard import Counts, Guard
from .rebalancing import LOW_WATERMARK, Balancer
from .routing import Demand, Router
from .settings import Settings

POLL = 0.25  # seconds between readings of the counters


@dataclass(frozen=True)
class Decision:
    at: float
    kind: str
    subject: str
    text: str


class State:
    def __init__(self, network: Network, settings: Settings, announce: Callable[[Decision], None]) -> None:
        self.network, self._settings, self._announce = network, settings, announce
        self.router = Router(network, settings.routing)
        self.balancer, self._guard = Balancer(self.router), Guard()
        self.plan = self.router.plan()
        self.down: frozenset[Link] = frozenset()
        self.moved: dict[Endpoint, Port] = {}
        self.quarantined: set[Endpoint] = set()
        self.disconnected: frozenset[str] = frozenset()  # switches that can be given no rules
        self._dead_ports: set[Port] = set()
        self._tables: Tables | None = None

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.router, self._settings.guard)

    def tables(self) -> Tables:
        """The same object for as long as nothing has changed."""
        if self._tables is None:
            self._tables = self.compiler.tables(self.plan.paths, self.down, self.moved, self.quarantined)
        return self._tables

    def decide(self, now: float, kind: str, subject: object, text: str) -> None:
        self._tables = None
        self._announce(Decision(now, kind, str(subject), text))

    def _way(self, demand: Demand) -> str:
        return " > ".join(self.router.switches(demand, self.plan.paths[demand]))

    def ports_changed(self, now: float, ports: Iterable[tuple[Port, bool]]) -> None:
        """Each with whether it is alive. A link is up when both its ends are."""
        for port, alive in ports:
            (self._dead_ports.discard if alive else self._dead_ports.add)(port)
        down = frozenset(link for link in self.network.links if not self._dead_ports.isdisjoint(link.ends))
        if down == self.down:
            return
        for link in (link for link in self.network.links if link in down ^ self.down):
            state = "down" if link in down else "up"
            self.decide(now, f"link_{state}", link.name, f"sees that link {link.name} is {state}")
            self.balancer.forget(link)
        self.down = down
        self._reroute(now)

    def connections_changed(self, now: float, disconnected: frozenset[str]) -> None:
        """Route round the switches that have lost their connection, wherever there is another path."""
        if disconnected == self.disconnected:
            return
        self.disconnected = disconnected
        for link in self._uncontrolled_links():
            self.balancer.forget(link)
        self._reroute(now)

    def _uncontrolled_links(self) -> frozenset[Link]:
        return frozenset(link for port, link in self.router.link_at.items() if port.switch in self.disconnected)

    def demands_through(self, switches: Collection[str]) -> set[int]:
        """Return the numbers of the demands whose paths cross one of these switches between their two ends."""
        return {
            number
            for number, demand in enumerate(self.router.demands)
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
                short = ", where its guarantee does not fit" if demand in self.plan.overbooked else ""
                self.decide(now, "reroute", demand, f"routes {demand.slice} by {self._way(demand)}{short}")

    def handed_over(self, now: float, device: str, cell: str) -> None:
        self.moved[self.network.endpoints[device]] = self.network.cell_ports[cell]
        self.decide(now, "path_switch", device, f"sends what is for {device} to cell {cell}")

    def review_cameras(self, now: float, step: float, counts: Mapping[str, Counts]) -> None:
        """`counts` are by address."""
        for address, offence in self._guard.review(now, step, counts).items():
            if (camera := self.compiler.guarded[address]) not in self.quarantined:
                self.quarantined.add(camera)
                self.decide(now, "confine", camera.name, f"confines {camera.name} for {offence}")

    def worth_reading(self) -> set[str]:
        """Switches. A link that carries no path has no load, and traffic that has no other path cannot be moved."""
        paths = self.plan.paths if self._settings.rebalance else {}
        hops = {(demand, link) for demand, path in paths.items() for link in self.router.links(path)}
        choice = any(
            self.balancer.movable(demand) and self.router.find(demand, self.down | {link}) for demand, link in hops
        )
        return {end.switch for _, link in hops for end in link.ends} if choice else set()

    def watched(self) -> list[Demand]:
        """Those that may have to move soon, and whose own counters are therefore wanted."""
        hot = {self.router.link_at[port] for port in self.balancer.congested(LOW_WATERMARK, POLL)}
        return [
            demand
            for demand, path in (self.plan.paths.items() if hot or self.balancer.diverted else ())
            if self.balancer.movable(demand)
            and (demand in self.balancer.diverted or hot.intersection(self.router.links(path)))
        ]

    def review_loads(self, now: float) -> None:
        uncontrolled = self._uncontrolled_links()
        if move := self.balancer.review(now, self.plan.paths, self.down | uncontrolled):
            demand, reason = move
            self.plan = self.router.plan(self.down, self.balancer.diverted, uncontrolled)
            self.decide(now, "rebalance", demand, f"moves {demand.slice} to {self._way(demand)}: {reason}")

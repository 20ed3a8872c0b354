"""Finds the cells and links that a device's traffic crosses when a run starts."""

from functools import cached_property
from typing import NamedTuple

from ...controller.policy.routing import Demand, Plan, Router
from ...topologies.network import Endpoint, Port
from ...topologies.radio import DIRECTIONS, Direction
from .model import Scenario


class Hop(NamedTuple):
    """One direction of a cell or link."""

    channel: str  # This is its name in the results.
    place: str  # This is "cell NAME" or "link NAME".
    delay: float
    capacity: float  # This is in bits a second, for this device alone.

    @property
    def is_cell(self) -> bool:
        return self.place.startswith("cell ")


class Paths:
    """The paths that the controller first gives a scenario's devices."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._network = scenario.network
        self._router = Router(scenario.network, scenario.controller.routing)

    @cached_property
    def _plan(self) -> Plan:
        return self._router.plan()

    def link_hop(self, port: Port) -> Hop:
        """Return the direction of a link that leaves by that port."""
        link = self._router.link_at[port]
        return Hop(link.channel(port), f"link {link.name}", link.spec.delay, link.spec.rate)

    def _cell_hop(self, name: str, direction: Direction, device: Endpoint) -> Hop:
        cell = self._network.cells[name]
        return Hop(f"{name} {DIRECTIONS[direction]}", f"cell {name}", cell.delay, cell.capacity(direction, device.cqi))

    def _ports(self, slice_name: str | None, source: Port, target: Port) -> tuple[Port, ...]:
        forward = Demand(str(slice_name), source.switch, target.switch)
        if forward in self._plan.paths:
            return self._plan.paths[forward]
        reverse = Demand(str(slice_name), target.switch, source.switch)
        return self._router.reverse(self._plan.paths.get(reverse, ()))

    def uplink(self, sender: str, receiver: str) -> list[Hop]:
        """Return the hops from a device to the switch of its receiver."""
        client = self._network.endpoints[sender]
        server = self._network.endpoints[receiver]
        hops = [self._cell_hop(client.cell, "U", client)] if client.cell else []
        return hops + [self.link_hop(port) for port in self._ports(client.slice, client.port, server.port)]

    def both_ways(self, sender: str, receiver: str) -> set[Hop]:
        """Return the hops there and back, from every cell that the device visits."""
        client = self._network.endpoints[sender]
        server = self._network.endpoints[receiver]
        hops = {self._cell_hop(cell, direction, client) for cell in client.cells for direction in DIRECTIONS}
        for client_port in client.ports:
            for port in self._ports(client.slice, client_port, server.port):
                hops |= {self.link_hop(port), self.link_hop(self._router.peer_port(port))}
        return hops

    @cached_property
    def _moving_groups(self) -> set[str]:
        group_of = self._scenario.group_of
        return {group_of[name] for name in group_of if len(self._network.endpoints[name].cells) > 1}

    def is_handed_over(self, group: str) -> bool:
        """Return whether any camera of the group changes cell."""
        return group in self._moving_groups

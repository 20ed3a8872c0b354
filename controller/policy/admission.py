"""Refuses a network that cannot keep its promises: conversations without a path, or guarantees that do not fit."""

from collections import defaultdict

from ...topologies.base_model import SpecError
from ...topologies.network import Network
from ...topologies.radio import DIRECTIONS
from ...topologies.units import RATE
from .routing import Router


def admit(network: Network, policy: str) -> None:
    router = Router(network, policy)
    plan = router.plan()
    if lost := {demand for demand in router.demands if demand not in plan.paths}:
        for client, server, name, _ in network.conversations:
            for here, there in ((a.switch, b.switch) for a in client.ports for b in server.ports):
                if (name, here, there) in lost:
                    message = f"no links lead from {client.name} at {here} to {server.name} at {there}"
                    raise SpecError(message, "topology")
    # For each link and cell: the slices that use it, each with the rate that it gets there at worst.
    users: dict[str, dict[str, float]] = defaultdict(dict)
    for demand, path in plan.paths.items():
        for link in router.links(path):
            users[f"link {link.name}"][demand.slice] = link.spec.rate
    for name, member, cqi in {(c, str(e.slice), e.cqi): 0 for e in network.endpoints.values() for c in e.cells}:
        cell = network.cells[name]
        for way, word in DIRECTIONS.items():
            if not (cell.trace and way in cell.supply) or (way == "D" and cell.downlink):  # a trace promises nothing
                rates, rate = users[f"the {word} of cell {name}"], cell.capacity(way, cqi)
                rates[member] = min(rate, rates.get(member, rate))
    for place, rates in users.items() if network.slicing else ():
        promised = {name: rate for name in rates if (rate := network.slices[name].guaranteed)}
        if (load := sum(rate / rates[name] for name, rate in promised.items())) > 1 + 1e-9:
            asked = ", ".join(
                f"{name} {RATE.write(rate)} of {RATE.write(rates[name], 4)}" for name, rate in promised.items()
            )
            message = f"the guarantees need {load:.0%} of {place}: {asked}"
            raise SpecError(message, "slices", max(promised, key=promised.__getitem__), "guaranteed")

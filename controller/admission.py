"""Refuses a network that cannot keep its promises: conversations without a path, or guarantees that do not fit."""

from collections import defaultdict

from ..topologies.network import Network, Port
from ..topologies.strict import SpecError
from ..topologies.units import RATE
from .routing import Routes


def admit(network: Network) -> None:
    routes = Routes(network)
    # For each link direction and cell: the slices that use it, each with the rate that it gets there at worst.
    users: dict[tuple[str, Port], dict[str, float]] = defaultdict(dict)
    for talk in network.conversations:
        for source, target in ((talk.client, talk.server), (talk.server, talk.client)):
            here, there = source.port.switch, target.port.switch
            if not routes.connected(here, there):
                raise SpecError(f"no links lead from {source.name} at {here} to {target.name} at {there}", "topology")
            for trunk, port in routes.hops(here, there):
                users[f"link {trunk.link.label}", port][talk.slice] = trunk.link.rate
            if source.cell and source.slice:  # the uplink is the narrower direction in every TDD pattern
                rates = users[f"the uplink of cell {source.cell}", source.port]
                rate = network.cells[source.cell].capacity("U", source.cqi)
                rates[source.slice] = min(rate, rates.get(source.slice, rate))
    for (place, _), rates in users.items() if network.slicing else ():
        promised = {name: rate for name in rates if (rate := network.slices[name].guaranteed)}
        if (load := sum(rate / rates[name] for name, rate in promised.items())) > 1 + 1e-9:
            asked = ", ".join(
                f"{name} {RATE.write(rate)} of {RATE.write(rates[name], 4)}" for name, rate in promised.items()
            )
            message = f"the guarantees need {load:.0%} of {place}: {asked}"
            raise SpecError(message, "slices", max(promised, key=promised.__getitem__), "guaranteed")

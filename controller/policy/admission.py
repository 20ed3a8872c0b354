"""Admission control: refuses a network in which some traffic has no path, or the guaranteed rates do not fit."""

from collections import defaultdict

from ...topologies.base_model import SpecError
from ...topologies.network import Network
from ...topologies.radio import DIRECTIONS
from ...topologies.units import RATE
from .routing import Plan, Router

# For each link and each direction of a cell, this has the slices that use it and the capacity that each has at worst.
_Capacities = dict[str, dict[str, float]]


def _require_paths(router: Router, plan: Plan) -> None:
    unrouted = {demand for demand in router.demands if demand not in plan.paths}
    if not unrouted:
        return
    for client, server, slice_name, _ in router.network.conversations:
        for source, _ in client.ports:
            for target, _ in server.ports:
                if (slice_name, source, target) in unrouted:
                    message = f"no links lead from {client.name} at {source} to {server.name} at {target}"
                    raise SpecError(message, "topology")


def _link_capacities(router: Router, plan: Plan) -> _Capacities:
    capacities: _Capacities = defaultdict(dict)
    for demand, path in plan.paths.items():
        for link in router.links(path):
            capacities[f"link {link.name}"][demand.slice] = link.spec.rate
    return capacities


def _cell_capacities(network: Network) -> _Capacities:
    capacities: _Capacities = defaultdict(dict)
    kinds_of_ue = dict.fromkeys(
        (cell_name, str(ue.slice), ue.cqi) for ue in network.endpoints.values() for cell_name in ue.cells
    )
    for cell_name, slice_name, cqi in kinds_of_ue:
        cell = network.cells[cell_name]
        for direction, direction_name in DIRECTIONS.items():
            has_fixed_rate = direction == "D" and cell.downlink
            if cell.trace and direction in cell.rate_traces and not has_fixed_rate:
                continue  # A trace guarantees no capacity.
            by_slice = capacities[f"the {direction_name} of cell {cell_name}"]
            capacity = cell.capacity(direction, cqi)
            by_slice[slice_name] = min(capacity, by_slice.get(slice_name, capacity))
    return capacities


def _require_guarantees_fit(network: Network, resource: str, capacities: dict[str, float]) -> None:
    gfbrs = {name: network.slices[name].guaranteed for name in capacities if network.slices[name].guaranteed}
    load = sum(gfbr / capacities[name] for name, gfbr in gfbrs.items())
    if load > 1 + 1e-9:
        shares = ", ".join(
            f"{name} {RATE.write(gfbr)} of {RATE.write(capacities[name], 4)}" for name, gfbr in gfbrs.items()
        )
        largest = max(gfbrs, key=gfbrs.__getitem__)
        raise SpecError(f"the guarantees need {load:.0%} of {resource}: {shares}", "slices", largest, "guaranteed")


def admit(network: Network, policy: str) -> None:
    """Raise SpecError unless the routing policy gives every demand a path on which its slice's GFBR fits."""
    router = Router(network, policy)
    plan = router.plan()
    _require_paths(router, plan)
    if network.slicing:
        for resource, capacities in (_link_capacities(router, plan) | _cell_capacities(network)).items():
            _require_guarantees_fit(network, resource, capacities)

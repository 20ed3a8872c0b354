"""Writes the notes on a scenario that its reader needs: what was assumed, and what will not hold."""

from collections.abc import Container, Iterator, Sequence

import networkx

from ...topologies.events import Event
from ...topologies.formats.graph_files import join_names
from ...topologies.network import Network
from ...topologies.schema import Topology
from ...topologies.units import RATE, TIME
from .compute import SHIPPED, Profile
from .model import Scenario


def _graph(network: Network) -> networkx.MultiGraph:
    graph = networkx.MultiGraph([link.spec.between for link in network.links])
    graph.add_nodes_from(network.switches)
    return graph


def _topology_notes(topology: Topology, network: Network) -> Iterator[str]:
    file = topology.file
    if not file:
        return
    yield from (f"{file.path.name}: {text}" for text in file.assumed)
    for key, unit, default in zip(("rate", "delay"), (RATE, TIME), topology.file_link_defaults(), strict=True):
        if missing := sum(getattr(edge, key) is None for edge in file.edges):
            share = f"{missing} of {len(file.edges)} links"
            yield f"{file.path.name}: {share} give no {key}, and get {unit.write(default, 4)} (topology.{key})"
    components = sorted(networkx.connected_components(_graph(network)), key=len)
    if len(components) > 1:
        cut_off = join_names(sorted(switch for component in components[:-1] for switch in component))
        yield f"{file.path.name}: it is {len(components)} islands, and no link leads from the largest to {cut_off}"


def _trace_notes(network: Network) -> Iterator[str]:
    for name, cell in network.cells.items():
        if not cell.trace:
            continue
        trace = cell.rate_traces["U"]
        mean = RATE.write(cell.capacity("U", 0), 4)
        length = TIME.write(trace.length, 4)
        source = f"the {cell.trace.kind} {cell.trace.path.name}"
        yield f"cell {name} follows {source}: {mean} up on average, repeating after {length}"
        slices_in_cell = {endpoint.slice for endpoint in network.endpoints.values() if name in endpoint.cells}
        total_gfbr = sum(spec.guaranteed for key, spec in network.slices.items() if key in slices_in_cell)
        if total_gfbr and network.slicing:
            seconds = trace.each_second()
            seconds_short = sum(bits * (1 - cell.bler("U")) < total_gfbr for bits in seconds)
            yield (
                f"cell {name}: guarantees of {RATE.write(total_gfbr)} hold only as far as the trace allows, "
                f"which it does not in {seconds_short} of its {len(seconds)} seconds"
            )


def note_on_other_photographs(groups: Sequence[str]) -> str:
    """Return the warning for camera groups whose compute times were measured on another photograph."""
    return (
        f"cameras {join_names(groups)} send your photographs, but take as long as the built-in one did; "
        "`opticnerve profile --images` times yours"
    )


def _profile_notes(scenario: Scenario) -> Iterator[str]:
    groups = [
        name
        for name, spec in scenario.cameras.items()
        if spec.images and isinstance(spec.compute, Profile) and spec.compute.name in SHIPPED
    ]
    if groups:
        yield note_on_other_photographs(groups)


def notes_on(scenario: Scenario, network: Network) -> list[str]:
    """Return the notes that are known before the scenario runs."""
    notes = [*_topology_notes(scenario.topology, network), *_trace_notes(network), *_profile_notes(scenario)]
    late = [event for event in scenario.events if event.at >= scenario.duration]
    if late:
        notes.append(f"{_describe_earliest(late)} comes after captures stop at {TIME.write(scenario.duration)}")
    return notes + _late_traffic_notes(scenario)


def _describe_earliest(events: Sequence[Event]) -> str:
    first = min(events, key=lambda event: event.at)
    others = f", like {len(events) - 1} more," if len(events) > 1 else ""
    return f"the event at {TIME.write(first.at)} ({next(first.changes())}){others}"


def _late_traffic_notes(scenario: Scenario) -> list[str]:
    return [
        f"traffic {name} would start at {TIME.write(spec.start)}, past the run's end, and so sends nothing"
        for name, spec in scenario.traffic.items()
        if spec.start >= scenario.duration
    ]


def missed_events(scenario: Scenario, played: Container[float]) -> list[str]:
    """Return what the run ended too soon to try. `played` holds the times of the events that did happen."""
    late = [event for event in scenario.events if event.at >= scenario.duration and event.at not in played]
    reasons = _late_traffic_notes(scenario)
    if missed := [event for event in late if not event.restore_link]:
        reasons.append(
            f"{_describe_earliest(missed)} is past the run's end and never happened: move it, or raise `duration`"
        )
    return reasons


def notes_on_third_party_controller(network: Network, unmarked_share: float) -> list[str]:
    """Return the notes for a run under a third-party controller. `unmarked_share` is the traffic with no DSCP."""
    notes = [
        "a third-party controller ran the switches: paths, failover and guarding were its own, "
        "and switches took real time"
    ]
    if unmarked_share and network.slicing:
        notes.append(
            f"it left {unmarked_share:.0%} of the delivered traffic unmarked, which shared each link's default queue, "
            "without its slice's priority, guarantee or limit; cells still scheduled by slice"
        )
    if not networkx.is_forest(_graph(network)):
        notes.append("the topology has loops, in which a controller that floods causes a broadcast storm")
    return notes

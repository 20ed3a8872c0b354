"""What a reader should know of a scenario beyond what it says: what was assumed, and what will not hold."""

from collections.abc import Iterator, Sequence

import networkx

from ...topologies.events import Event
from ...topologies.formats.graph_files import listed
from ...topologies.network import Network
from ...topologies.schema import Topology
from ...topologies.units import RATE, TIME
from ..results.measurements import Run
from .compute import SHIPPED, Profile
from .model import Scenario


def _graph(network: Network) -> networkx.MultiGraph:
    graph = networkx.MultiGraph([link.spec.between for link in network.links])
    graph.add_nodes_from(network.switches)
    return graph


def _of_topology(topology: Topology, network: Network) -> Iterator[str]:
    if not (file := topology.file):
        return
    yield from (f"{file.path.name}: {text}" for text in file.assumed)
    for key, unit, filler in zip(("rate", "delay"), (RATE, TIME), topology.fillers(), strict=True):
        if missing := sum(getattr(edge, key) is None for edge in file.edges):
            share = f"{missing} of {len(file.edges)} links"
            yield f"{file.path.name}: {share} give no {key}, and get {unit.write(filler, 4)} (topology.{key})"
    if len(islands := sorted(networkx.connected_components(_graph(network)), key=len)) > 1:
        apart = listed(sorted(switch for island in islands[:-1] for switch in island))
        yield f"{file.path.name}: it is {len(islands)} islands, and no link leads from the largest to {apart}"


def _of_traces(network: Network) -> Iterator[str]:
    for name, cell in network.cells.items():
        if not cell.trace:
            continue
        trace = cell.supply["U"]
        mean, length = RATE.write(cell.capacity("U", 0), 4), TIME.write(trace.length, 4)
        source = f"the {cell.trace.kind} {cell.trace.path.name}"
        yield f"cell {name} follows {source}: {mean} up on average, repeating after {length}"
        members = {endpoint.slice for endpoint in network.endpoints.values() if name in endpoint.cells}
        promised = sum(spec.guaranteed for key, spec in network.slices.items() if key in members)
        if promised and network.slicing:
            seconds = trace.each_second()
            short = sum(bits * (1 - cell.block_errors("U")) < promised for bits in seconds)
            yield (
                f"cell {name}: guarantees of {RATE.write(promised)} hold only as far as the trace allows, "
                f"which it does not in {short} of its {len(seconds)} seconds"
            )


def note_on_other_photographs(groups: Sequence[str]) -> str:
    return (
        f"cameras {listed(groups)} send your photographs, but take as long as the built-in one did; "
        "`opticnerve profile --images` times yours"
    )


def _of_profiles(scenario: Scenario) -> Iterator[str]:
    groups = [
        name
        for name, spec in scenario.cameras.items()
        if spec.images and isinstance(spec.compute, Profile) and spec.compute.name in SHIPPED
    ]
    if groups:
        yield note_on_other_photographs(groups)


def notes_on(scenario: Scenario, network: Network) -> list[str]:
    notes = [*_of_topology(scenario.topology, network), *_of_traces(network), *_of_profiles(scenario)]
    late = [event for event in scenario.events if event.at >= scenario.duration]
    if late:
        notes.append(f"{_first_of(late)} comes after captures stop at {TIME.write(scenario.duration)}")
    return notes + _idle_traffic(scenario)


def _first_of(events: Sequence[Event]) -> str:
    first = min(events, key=lambda event: event.at)
    others = f", like {len(events) - 1} more," if len(events) > 1 else ""
    return f"the event at {TIME.write(first.at)} ({next(first.changes())}){others}"


def _idle_traffic(scenario: Scenario) -> list[str]:
    return [
        f"traffic {name} would start at {TIME.write(spec.start)}, past the run's end, and so sends nothing"
        for name, spec in scenario.traffic.items()
        if spec.start >= scenario.duration
    ]


def missed_events(scenario: Scenario, run: Run) -> list[str]:
    """Return what the scenario asked for that the run ended too soon to try."""
    played = {moment.at_s for moment in run.timeline if moment.source == "event"}
    late = [event for event in scenario.events if event.at >= scenario.duration and event.at not in played]
    reasons = _idle_traffic(scenario)
    if missed := [event for event in late if not event.restore_link]:
        reasons.append(f"{_first_of(missed)} is past the run's end and never happened: move it, or raise `duration`")
    return reasons


def notes_on_foreign_controller(network: Network, unmarked_share: float) -> list[str]:
    notes = [
        "another controller ran the switches: paths, failover and guarding were its own, and switches took real time"
    ]
    if unmarked_share and network.slicing:
        notes.append(
            f"it left {unmarked_share:.0%} of the delivered traffic unmarked, which shared each link's default queue, "
            "without its slice's priority, guarantee or limit; cells still scheduled by slice"
        )
    if not networkx.is_forest(_graph(network)):
        notes.append("the topology has loops, in which a controller that floods makes frames circle for ever")
    return notes

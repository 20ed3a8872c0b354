"""Chooses the number of link engines by the offered load and the cores, and shares the switches out among them."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from ...controller.policy.routing import Demand, Router
from ...dataplane.constants import FULL_FRAME
from ...topologies.network import Endpoint, Network
from ..scenario.model import Scenario, members
from ..scenario.workload import Cameras

# One engine is given at most this many frames a second, counting a frame once at each switch. A slow machine's can
# carry about twice as many. More engines carry more, but take more CPU time for the same load.
_FRAMES_PER_ENGINE = 50_000
_TCP_FRAMES_PER_SEGMENT = 1.5  # Every second segment draws an ACK.
_REDUCED_BYTES = 50_000  # A photograph is about this large once it is shrunk or segmented, at most.
_BUILT_IN_BYTES = 270_000
_UNLIMITED_RATE = 1e9  # TCP is taken to reach this many bit/s on a path with no link or cell.

_Offer = tuple[Endpoint, Endpoint, float, bool]  # A source, its destination, its bit/s, and whether it is TCP.


def _upload_bytes(cameras: Cameras) -> float:
    """Estimate the size of an upload. The real payloads are made only after the engines have started."""
    size: float = _REDUCED_BYTES
    if "raw" in cameras.splits:
        size = _BUILT_IN_BYTES
        if cameras.images:
            paths = cameras.images.iterdir() if cameras.images.is_dir() else [cameras.images]
            size = fmean(path.stat().st_size for path in paths if path.is_file())
    return size + (cameras.octa or 0)


def _offers(scenario: Scenario, is_shell: bool) -> Iterator[_Offer]:
    """Yield what may be sent steadily. At a prompt that is anything, between any two devices that may talk."""
    endpoints = scenario.network.endpoints
    if is_shell:
        for conversation in scenario.network.conversations:
            yield conversation.client, conversation.server, math.inf, True
        return
    for group, cameras in scenario.cameras.items():
        rate = cameras.arrivals.rate * _upload_bytes(cameras) * 8
        for name in members(group, cameras.count):
            yield endpoints[name], endpoints[scenario.cloud_of(cameras)], rate, True
    for group, spec in scenario.traffic.items():
        for name in members(group, spec.devices):
            yield endpoints[name], endpoints[spec.to], (spec.rate or math.inf) / spec.devices, spec.kind == "tcp"


def _frames_by_switch(scenario: Scenario, is_shell: bool) -> Counter[str]:
    """Return the frames a second that each switch may have to forward, in the order in which paths cross them."""
    network = scenario.network
    router = Router(network, scenario.controller.routing)
    paths = router.plan().paths
    used: dict[object, float] = {}  # The share of each cell's uplink and each link's direction that is taken.
    frames = Counter[str]()
    for source, destination, rate, is_tcp in _offers(scenario, is_shell):
        demand = Demand(str(source.slice), source.port.switch, destination.port.switch)
        path = paths[demand] if demand in paths else router.reverse(paths[demand.reverse()])
        capacities: dict[object, float] = {port: router.link_at[port].spec.rate for port in path}
        if source.cell:
            capacities[source.cell] = network.cells[source.cell].capacity("U", source.cqi)
        left = (capacity * (1 - used.get(place, 0)) for place, capacity in capacities.items())
        rate = min(rate, _UNLIMITED_RATE, *left)
        for place, capacity in capacities.items():
            used[place] = used.get(place, 0) + rate / capacity
        for switch in router.switches(demand, path):
            frames[switch] += round(rate / 8 / FULL_FRAME * (_TCP_FRAMES_PER_SEGMENT if is_tcp else 1))
    return frames


def _inseparable_switches(network: Network, order: list[str]) -> list[set[str]]:
    """Return the switches in that order, with those in one set between whose cells a UE is handed over."""
    groups = {switch: {switch} for switch in order}
    for endpoint in network.endpoints.values():
        joined = set().union(*(groups[port.switch] for port in endpoint.ports))
        groups |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in groups.values()}.values())


def switches_by_engine(scenario: Scenario, is_shell: bool, cores: int | None = None) -> list[set[str]]:
    """Return the switches of each engine. Neighbours on a path stay together, as passing frames over has a cost."""
    network = scenario.network
    frames = _frames_by_switch(scenario, is_shell)
    wanted = math.ceil(frames.total() / _FRAMES_PER_ENGINE)
    count = max(min(wanted, cores or len(os.sched_getaffinity(0))), 1)
    engines: list[set[str]] = [set() for _ in range(count)]
    assigned = 0
    for group in _inseparable_switches(network, list(dict.fromkeys([*frames, *network.switches]))):
        load = sum(frames[switch] for switch in group)
        middle = (assigned + load / 2) / (frames.total() or 1)
        engines[min(int(middle * count), count - 1)] |= group
        assigned += load
    return [switches for switches in engines if switches]

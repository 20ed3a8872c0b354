"""Estimates the load on each camera, cell, link and cloud as captures stop.

Rates are the scenario's own, so that a run that drew few arrivals does not hide an overload. Sizes and service times
are those that the run measured.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...dataplane.constants import FULL_FRAME, MSS
from ...topologies.network import Network
from ..scenario.model import DEFAULT_SLICE, Scenario
from ..scenario.paths import Hop, Paths
from ..scenario.workload import Traffic
from .measurements import REAL_BACKEND, Request, Run
from .queueing import QueueModel

_WIRE_BITS_PER_BYTE = 8 * FULL_FRAME / MSS  # This includes the headers of full TCP segments.


@dataclass(frozen=True)
class Resource:
    """The queue at a camera, cell, link or cloud, as the cameras of one priority see it."""

    place: str
    stage: str
    model: QueueModel
    groups: tuple[str, ...]  # The groups of cameras that have that priority.
    shares: Mapping[str, float]  # The share of the queue's images that comes from each group that loads it.


class _Work(NamedTuple):
    """The work that one group of cameras offers to a server: its arrivals, and the moments of its service time."""

    rate: float  # Images a second.
    poisson: bool
    mean: float
    mean_square: float

    def scaled(self, factor: float) -> "_Work":
        return self._replace(mean=self.mean * factor, mean_square=self.mean_square * factor**2)


def _model(works: Sequence[_Work], servers: int = 1) -> QueueModel:
    """Return the model of a queue that serves all of these groups."""
    rate = sum(work.rate for work in works)
    mean = sum(work.rate * work.mean for work in works) / rate
    mean_square = sum(work.rate * work.mean_square for work in works) / rate
    arrival_variability = sum(work.rate for work in works if work.poisson) / rate
    service_variability = mean_square / mean**2 - 1 if mean else 0
    # Rounding keeps a fixed time, which is the difference of two clock readings, from seeming to vary.
    return QueueModel(
        round(rate * mean / servers, 6), mean, round(arrival_variability + service_variability, 6), servers
    )


def _shares(works: Mapping[str, _Work]) -> dict[str, float]:
    total = sum(work.rate for work in works.values())
    return {group: work.rate / total for group, work in works.items()}


def _slice_share(network: Network, name: str, offered: Mapping[str, float], capacity: float) -> float:
    """Return the share of a link or cell that a slice can get, given the shares that all slices offer."""
    if not network.slicing:
        return 1
    own = network.slices[name]
    peers = sum(network.slices[other].quality.priority == own.quality.priority for other in offered)
    left = 1.0
    for other in offered.keys() - {name}:
        spec = network.slices[other]
        entitled = spec.guaranteed / capacity  # A slice of lower priority takes only its GFBR.
        if spec.quality.priority < own.quality.priority:
            entitled = 1
        elif spec.quality.priority == own.quality.priority:
            entitled = max(entitled, 1 / peers)
        left -= min(offered[other], entitled, (spec.limit or math.inf) / capacity)
    gfbr_share = own.guaranteed / capacity
    mfbr_share = (own.limit or math.inf) / capacity
    return min(max(left, gfbr_share), mfbr_share)


class _LoadEstimator:
    """Follows each group's images from stage to stage, and lowers its rate to what each stage passes on."""

    def __init__(self, scenario: Scenario, run: Run, paths: Paths, rows: Mapping[str, Sequence[Request]]) -> None:
        self._scenario = scenario
        self._run = run
        self._paths = paths
        self._rows = rows
        self._rates = {group: spec.count * spec.arrivals.rate for group, spec in scenario.cameras.items()}

    def _work(self, group: str, samples: Sequence[float]) -> _Work:
        values = np.array(samples, float)
        poisson = self._scenario.cameras[group].arrivals.poisson is not None
        return _Work(self._rates[group], poisson, float(values.mean()), float((values**2).mean()))

    def _cameras(self) -> Iterator[Resource]:
        for group, spec in self._scenario.cameras.items():
            prepared = [row for row in self._rows[group] if row.edge_service]
            if not prepared:
                continue
            work = self._work(group, [row.edge_service for row in prepared])._replace(rate=spec.arrivals.rate)
            model = _model([work], 1 if spec.compute == "live" else spec.compute.workers)
            yield Resource(f"cameras {group}", "edge", model, (group,), {group: 1})
            sent_share = sum(row.bytes_up > 0 for row in prepared) / len(prepared)
            self._rates[group] *= sent_share / max(model.load, 1)

    def _slice_of(self, name: str | None) -> str:
        """Return the slice whose queue the traffic uses. Without slicing, all traffic shares the queue ""."""
        if not self._scenario.slicing:
            return ""
        return name or DEFAULT_SLICE

    def _channel(self, cameras: Mapping[str, Hop], traffic: Sequence[tuple[Traffic, Hop]]) -> Iterator[Resource]:
        """Yield a queue for each slice that has cameras on one link or cell."""
        works: dict[str, dict[str, _Work]] = defaultdict(dict)
        offered: dict[str, float] = defaultdict(float)
        for group, hop in cameras.items():
            name = self._slice_of(self._scenario.cameras[group].slice)
            sizes = [row.bytes_up for row in self._rows[group] if row.bytes_up]
            work = self._work(group, sizes).scaled(_WIRE_BITS_PER_BYTE / hop.capacity)
            works[name][group] = work
            offered[name] += work.rate * work.mean
        for spec, hop in traffic:
            offered[self._slice_of(spec.slice)] += (spec.rate or math.inf) / hop.capacity
        for name, slice_works in works.items():
            hop = min((cameras[group] for group in slice_works), key=lambda hop: hop.capacity)
            share = _slice_share(self._scenario.network, name, offered, hop.capacity)
            cross_traffic = [(spec, traffic_hop) for spec, traffic_hop in traffic if self._slice_of(spec.slice) == name]
            left = share - sum((spec.rate or math.inf) / traffic_hop.capacity for spec, traffic_hop in cross_traffic)
            # A cell's scheduler and TCP leave each sender a fair share, but UDP in a link's queue does not.
            if hop.is_cell or all(spec.kind == "tcp" for spec, _ in cross_traffic):
                senders = sum(self._scenario.cameras[group].count for group in slice_works)
                left = max(left, share * senders / (senders + sum(spec.devices for spec, _ in cross_traffic)))
            if left > 0:
                model = _model([work.scaled(1 / left) for work in slice_works.values()])
                yield Resource(hop.place, "uplink", model, tuple(slice_works), _shares(slice_works))

    def _network(self) -> list[Resource]:
        scenario = self._scenario
        run = self._run
        # Where paths have moved or are a third-party controller's, what each link carries is not known.
        links_known = not run.unmarked and not any(entry.kind in ("reroute", "rebalance") for entry in run.timeline)
        cameras: dict[str, dict[str, Hop]] = defaultdict(dict)
        traffic: dict[str, list[tuple[Traffic, Hop]]] = defaultdict(list)
        for group, rows in self._rows.items():
            if self._rates[group] and any(row.bytes_up for row in rows) and not self._paths.is_handed_over(group):
                for hop in self._paths.uplink(f"{group}1", self._cloud_of(group)):
                    if hop.capacity and (hop.is_cell or links_known):
                        cameras[hop.channel][group] = hop
        for group, spec in scenario.traffic.items():
            if spec.start < scenario.duration <= (spec.stop or math.inf):
                for hop in self._paths.uplink(f"{group}1", spec.to):
                    traffic[hop.channel].append((spec, hop))
        resources: list[Resource] = []
        for channel, groups in cameras.items():
            resources += self._channel(groups, traffic[channel])
        highest_load: dict[str, float] = defaultdict(lambda: 1)
        for resource in resources:
            for group in resource.groups:
                highest_load[group] = max(highest_load[group], resource.model.load)
        for group, load in highest_load.items():
            self._rates[group] /= load
        return resources

    def _cloud_of(self, group: str) -> str:
        """Return the cloud that the group used last."""
        used = (row.cloud for row in reversed(self._rows[group]) if row.cloud)
        return next(used, self._scenario.cloud_of(self._scenario.cameras[group]))

    def _priority(self, group: str) -> int:
        name = self._slice_of(self._scenario.cameras[group].slice)
        return self._scenario.network.slices[name].quality.priority if name else 0

    def _clouds(self) -> Iterator[Resource]:
        """Yield a queue for each priority at each cloud, loaded by that priority and all higher ones."""
        works: dict[str, dict[str, _Work]] = defaultdict(dict)
        for group, rows in self._rows.items():
            cloud = self._cloud_of(group)
            served = [row for row in rows if row.cloud == cloud]
            if served and self._rates[group]:
                # Batches grow with the load, so it is the largest that show what a cloud can do.
                largest = max(row.batch for row in served)
                works[cloud][group] = self._work(group, [row.cloud_service for row in served if row.batch == largest])
        for cloud, all_works in works.items():
            compute = self._scenario.clouds[cloud].compute
            priorities = {group: self._priority(group) for group in all_works}
            for level in sorted(set(priorities.values())):
                ahead = {group: work for group, work in all_works.items() if priorities[group] <= level}
                model = _model(list(ahead.values()), 1 if compute == "live" else compute.workers)
                groups = tuple(group for group in all_works if priorities[group] == level)
                yield Resource(f"cloud {cloud}", "queue", model, groups, _shares(ahead))

    def resources(self) -> list[Resource]:
        """Return all resources. The order of the stages matters, as each passes on no more than it can serve."""
        return [*self._cameras(), *self._network(), *self._clouds()]


def resources_of(scenario: Scenario, run: Run, paths: Paths, rows: Mapping[str, Sequence[Request]]) -> list[Resource]:
    """Return each resource of a run with its load. `rows` are the run's images, by group of cameras."""
    if run.backend == REAL_BACKEND:  # A standalone camera knows nothing of its network's load.
        return []
    return _LoadEstimator(scenario, run, paths, rows).resources()

"""Arranges a finished run for judging: its images by group of cameras, their queues, and what was overloaded."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..scenario.model import Scenario
from ..scenario.paths import Paths
from ..scenario.stages import STAGES
from .confidence import Sample, SharedQueue
from .measurements import Request, Run
from .overload import backlog_growth
from .utilisation import Resource, resources_of


def times_of(requests: Sequence[Request], stage: str | None) -> list[float]:
    """Return each image's latency, or its time in one stage. A stage that was not seen to end is infinite."""
    if stage is None:
        return [request.latency for request in requests]
    index = STAGES.index(stage)
    return [request.stages[index] if len(request.stage_ends) > index else np.inf for request in requests]


class BacklogGrowth(NamedTuple):
    """A backlog of unanswered images that was still growing as captures stopped."""

    groups: Collection[str]
    before: float  # The mean number of images, before the rise and after it.
    after: float


class Evidence:
    """A scenario and its run, indexed by group of cameras, from which budgets are judged."""

    def __init__(self, scenario: Scenario, run: Run) -> None:
        self.scenario = scenario
        self.run = run
        self.paths = Paths(scenario)
        self._captured = np.array([request.captured for request in run.requests], float)
        self._latency = np.array(times_of(run.requests, None), float)
        self._rejected = np.array([request.status == "rejected" for request in run.requests], bool)
        self._indexes: dict[str, list[int]] = {group: [] for group in scenario.cameras}
        for index, request in enumerate(run.requests):
            self._indexes[scenario.group_of[request.camera]].append(index)

    @cached_property
    def resources(self) -> list[Resource]:
        """The cameras, cells, links and clouds at which images queue, with their loads."""
        by_group = {group: [self.run.requests[index] for index in indexes] for group, indexes in self._indexes.items()}
        return resources_of(self.scenario, self.run, self.paths, by_group)

    @cached_property
    def _scheduled(self) -> list[float]:
        """The times after the start at which an event happens, or background traffic starts or stops."""
        times = {change.at for change in self.scenario.network.changes}
        for traffic in self.scenario.traffic.values():
            times |= {traffic.start, traffic.stop or 0}
        return sorted(times - {0})

    def count_captured(self, groups: Collection[str]) -> int:
        return sum(len(self._indexes[group]) for group in groups)

    def _graded_indexes(self, groups: Collection[str]) -> NDArray[np.intp]:
        indexes = np.sort(np.fromiter(chain.from_iterable(self._indexes[group] for group in groups), np.intp))
        return indexes.compress(~self._rejected[indexes])

    def graded(self, groups: Collection[str]) -> list[Request]:
        """Return those groups' images that were not rejected, in the order of their capture."""
        return [self.run.requests[index] for index in self._graded_indexes(groups).tolist()]

    def _resources_of(self, groups: Collection[str]) -> list[Resource]:
        wanted = set(groups)
        return [resource for resource in self.resources if not wanted.isdisjoint(resource.groups)]

    def sample(self, groups: Collection[str], stage: str | None = None) -> Sample:
        """Return the latencies of `graded(groups)`, or their times in one stage."""
        counts = defaultdict(int, {group: len(self._indexes[group]) for group in groups})
        total = max(sum(counts.values()), 1)
        queues = []
        for resource in self._resources_of(groups):
            if stage in (None, resource.stage):
                sampled = [group for group in resource.groups if counts[group]]
                share_of_sample = sum(counts[group] for group in sampled) / total
                share_of_queue = sum(resource.shares[group] for group in sampled)
                queues.append(SharedQueue(resource.model, share_of_sample, share_of_queue))
        indexes = self._graded_indexes(groups)
        captured = self._captured[indexes]
        latency = self._latency[indexes]
        times = latency if stage is None else np.array(times_of(self.graded(groups), stage), float)
        return Sample(captured, captured + latency, times, queues, self._scheduled)

    def busiest(self, groups: Collection[str]) -> Resource | None:
        """Return the most loaded resource that those groups' images pass through."""
        return max(self._resources_of(groups), key=lambda resource: resource.model.load, default=None)

    def growing_backlog(self, groups: Collection[str]) -> BacklogGrowth | None:
        """Return the groups whose backlog was still growing as captures stopped, and from what size to what.

        Each group is also looked at alone, as the others' variation could hide it.
        """
        alone = [[group] for group in groups] if len(groups) > 1 else []
        for chosen in (groups, *alone):
            indexes = self._graded_indexes(chosen)
            captured = self._captured[indexes]
            if growth := backlog_growth(captured, captured + self._latency[indexes], self.scenario.duration):
                return BacklogGrowth(chosen, *growth)
        return None

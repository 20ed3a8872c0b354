"""The compute times that the twin uses for nodes whose `compute` is `live`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from ...proto import ALTERNET
from ..results.measurements import Run
from ..scenario.compute import Node, Profile, profile_key, quantile, shipped_cpu


class Replay:
    """The times that an emulated run has just measured, image by image."""

    workers = 1

    def __init__(self, run: Run) -> None:
        self._times: dict[tuple[Node, str, int, str], float] = {}
        self._pools: dict[tuple[Node, str, str], list[float]] = defaultdict(list)
        free_at: dict[str, float] = defaultdict(float)
        for row in run.requests:
            measured: dict[Node, float] = {}
            if row.stage_ends:
                measured["edge"] = row.stage_ends[0] - max(row.captured, free_at[row.camera])
                free_at[row.camera] = row.stage_ends[0]
            if row.status == "answered":
                measured["cloud"] = row.stages[3]
            for node, seconds in measured.items():
                self._times[node, row.camera, row.number, row.split] = max(seconds, 0)
                self._pools[node, row.camera, row.split].append(max(seconds, 0))
        batch_starts = sorted(row.stage_ends[2] for row in run.requests if row.status == "answered")
        self.largest_batch = max((len(list(batch)) for _, batch in groupby(batch_starts)), default=1)

    def seconds(self, node: Node, splits: Sequence[str], seed: int, camera: str, request: int) -> float:
        """Return the measured time of a step.

        A step that was not measured takes the time of another of that camera's, or failing that the shipped time.
        """
        split = splits[0].rpartition("/")[2]
        measured = self._times.get((node, camera, request, split))
        if measured is not None:
            return measured
        if pool := self._pools.get((node, camera, split)):
            return pool[int(quantile(seed, camera, request, node) * len(pool))]
        work = splits[0] if splits[0] in shipped_cpu().measured.cloud else profile_key(ALTERNET, split)
        return shipped_cpu().seconds(node, [work], seed, camera, request) * len(splits)


LiveTimes = Profile | Replay

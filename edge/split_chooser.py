"""`split: auto`: picks for each image the split that should be answered soonest. Free of I/O and of the clock.

A camera tries each split's own step before it begins. What the network and the cloud take, it learns from its answers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_FIRST_WINDOW = 14_480  # bytes that TCP sends in its first round trip after a rest
_GAIN = 0.25  # of each new observation
_FULLEST = 0.95
_GUESSED_RATE = 1.25e6  # bytes a second, until the first answer
_GRAPH_BYTES = 16_000  # that an answer also carries when the cloud did the segmenting


class Trial(NamedTuple):
    seconds: float
    size: int


@dataclass
class _Known:
    edge: float
    up: float
    down: float | None = None
    cloud: float | None = None


def _blend(old: float | None, new: float) -> float:
    return new if old is None else old + _GAIN * (new - old)


def _rounds(size: float) -> float:
    return max(math.ceil(math.log2(size / _FIRST_WINDOW + 1)), 1)


class Chooser:
    def __init__(self, trials: Mapping[str, Trial], captures_a_second: float, workers: int) -> None:
        self._known = {split: _Known(*trial) for split, trial in trials.items()}
        self._load, self._workers = captures_a_second, workers
        self.round_trip = 0.0  # as seen when the stream opened
        self._per_byte: float | None = None  # seconds
        self._queued = 0.0  # at the cloud, for each second of its work

    def _down(self, split: str) -> float:
        if (seen := self._known[split].down) is not None:
            return seen
        return (self._known["segment"].down or 0) + _GRAPH_BYTES * (split != "segment")

    def _waiting(self, up: float, down: float) -> float:
        return self.round_trip * (_rounds(up) + _rounds(down) - 1)

    def _cloud(self, split: str) -> float:
        """Until it is seen, the least that it can be, so that a split is tried only if it might win."""
        if (seen := self._known[split].cloud) is not None:
            return seen
        return 0 if split == "segment" else max(known.cloud or 0 for known in self._known.values())

    def _expected(self, split: str) -> float:
        """Each step counts with the queue that it would cause if all images went that way."""
        known, down = self._known[split], self._down(split)
        sending = (known.up + down) * (1 / _GUESSED_RATE if self._per_byte is None else self._per_byte)
        edge = known.edge / (1 - min(known.edge * self._load / self._workers, _FULLEST))
        network = self._waiting(known.up, down) + sending / (1 - min(sending * self._load, _FULLEST))
        return edge + network + self._cloud(split) * (1 + self._queued)

    def choose(self) -> str:
        return min(self._known, key=self._expected)

    def prepared(self, split: str, seconds: float, size: int) -> None:
        known = self._known[split]
        known.edge, known.up = _blend(known.edge, seconds), _blend(known.up, size)

    def answered(self, split: str, up: int, down: int, away: float, queued: float, computed: float) -> None:
        """`away` runs from sending to the answer. The cloud's times are lengths, so its clock may differ."""
        known = self._known[split]
        known.down, known.cloud = _blend(known.down, down), _blend(known.cloud, computed)
        self._queued = _blend(self._queued, queued / computed if computed else 0)
        sending = max(away - queued - computed - self._waiting(up, down), 0)
        self._per_byte = _blend(self._per_byte, sending / (up + down))

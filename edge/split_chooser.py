"""Implements `split: auto`, which picks for each image the split that should be answered soonest.

A camera times its own step of each split before it begins, and learns the network's and the cloud's times from its
answers. This module does no I/O and reads no clock.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_INITIAL_CWND_BYTES = 14_480  # TCP sends this much in its first round trip after being idle.
_EWMA_GAIN = 0.25
_MAX_UTILISATION = 0.95
_ASSUMED_BYTES_PER_SECOND = 1.25e6  # This is used until the first answer.
_GRAPH_BYTES = 16_000  # An answer also carries the vessel graph when the cloud did the segmenting.


class Trial(NamedTuple):
    """The time that a camera took to prepare one image with a split, and the size of the submission."""

    seconds: float
    size: int


@dataclass
class _Averages:
    """The moving averages for one split. The last two are None until it has had an answer."""

    edge_seconds: float
    bytes_up: float
    bytes_down: float | None = None
    cloud_seconds: float | None = None


def _ewma(average: float | None, sample: float) -> float:
    if average is None:
        return sample
    return average + _EWMA_GAIN * (sample - average)


def _slow_start_rounds(size: float) -> float:
    return max(math.ceil(math.log2(size / _INITIAL_CWND_BYTES + 1)), 1)


def _with_queueing(service_seconds: float, utilisation: float) -> float:
    return service_seconds / (1 - min(utilisation, _MAX_UTILISATION))


class SplitChooser:
    """Estimates the latency of each split for one camera. Its owner keeps `rtt` up to date."""

    def __init__(self, trials: Mapping[str, Trial], captures_per_second: float, workers: int) -> None:
        self.rtt = 0.0
        self._averages = {split: _Averages(trial.seconds, trial.size) for split, trial in trials.items()}
        self._capture_rate = captures_per_second
        self._workers = workers
        self._seconds_per_byte: float | None = None
        self._queue_ratio = 0.0  # This is the wait at the cloud for each second of its work.

    def choose(self) -> str:
        """Return the split with the lowest expected latency."""
        return min(self._averages, key=self._expected_latency)

    def observe_preparation(self, split: str, seconds: float, size: int) -> None:
        """Learn from the time that the camera took over an image, and from the size of its submission."""
        averages = self._averages[split]
        averages.edge_seconds = _ewma(averages.edge_seconds, seconds)
        averages.bytes_up = _ewma(averages.bytes_up, size)

    def observe_answer(
        self,
        split: str,
        bytes_up: int,
        bytes_down: int,
        response_seconds: float,
        queue_seconds: float,
        cloud_seconds: float,
    ) -> None:
        """Learn from an answer that came `response_seconds` after its submission was sent.

        All of the times are durations, so the cloud's clock may differ from the camera's.
        """
        averages = self._averages[split]
        averages.bytes_down = _ewma(averages.bytes_down, bytes_down)
        averages.cloud_seconds = _ewma(averages.cloud_seconds, cloud_seconds)
        queue_ratio = queue_seconds / cloud_seconds if cloud_seconds else 0
        self._queue_ratio = _ewma(self._queue_ratio, queue_ratio)
        network_seconds = response_seconds - queue_seconds - cloud_seconds
        transmission = max(network_seconds - self._round_trip_seconds(bytes_up, bytes_down), 0)
        self._seconds_per_byte = _ewma(self._seconds_per_byte, transmission / (bytes_up + bytes_down))

    def _expected_latency(self, split: str) -> float:
        """Return the sum of the stages, each with the queue that it would have if every image used this split."""
        averages = self._averages[split]
        bytes_down = self._expected_bytes_down(split)
        seconds_per_byte = self._seconds_per_byte
        if seconds_per_byte is None:
            seconds_per_byte = 1 / _ASSUMED_BYTES_PER_SECOND
        transmission = (averages.bytes_up + bytes_down) * seconds_per_byte
        edge = _with_queueing(averages.edge_seconds, averages.edge_seconds * self._capture_rate / self._workers)
        network = self._round_trip_seconds(averages.bytes_up, bytes_down)
        network += _with_queueing(transmission, transmission * self._capture_rate)
        return edge + network + self._expected_cloud_seconds(split) * (1 + self._queue_ratio)

    def _expected_bytes_down(self, split: str) -> float:
        observed = self._averages[split].bytes_down
        if observed is not None:
            return observed
        if split == "segment":
            return 0
        return (self._averages["segment"].bytes_down or 0) + _GRAPH_BYTES

    def _expected_cloud_seconds(self, split: str) -> float:
        """Return the observed time, or else a lower bound, so that a new split is tried only if it might win."""
        observed = self._averages[split].cloud_seconds
        if observed is not None:
            return observed
        if split == "segment":
            return 0
        return max(averages.cloud_seconds or 0 for averages in self._averages.values())

    def _round_trip_seconds(self, bytes_up: float, bytes_down: float) -> float:
        """Return the time that an upload and its answer spend waiting for round trips in slow start."""
        return self.rtt * (_slow_start_rounds(bytes_up) + _slow_start_rounds(bytes_down) - 1)

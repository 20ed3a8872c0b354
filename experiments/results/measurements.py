"""The measurements that a backend returns: a row for each image, and what the network and the host did meanwhile."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ...controller.policy.state import Decision
from ...topologies.changes import Change
from ..scenario.model import DEFAULT_SLICE, Scenario
from .schema import Fidelity, TimelineSummary

REAL_BACKEND = "real"  # The name of the backend in a standalone camera's results.

_BINS_PER_SECOND = 2
_MAX_BINS = 600


@dataclass(slots=True)
class Request:
    """One image, from its capture to its answer. Times are in seconds from the start of the run."""

    camera: str
    number: int
    slice: str
    captured: float
    status: Literal["answered", "rejected", "unanswered"] = "unanswered"
    stage_ends: list[float] = field(default_factory=list)  # When each of STAGES ended, as far as that is known.
    bytes_up: int = 0
    bytes_down: int = 0
    risk: float | None = None
    host_delay: float = 0  # The most that waiting for the emulator's host can have added to the latency.
    split: str = ""  # Empty until the camera has prepared the image.
    edge_service: float = 0  # The service time at the camera, without any waiting.
    cloud: str = ""  # The last cloud that served the image.
    cloud_service: float = 0  # The image's share of its batch's service time at that cloud.
    batch: int = 0  # The number of images in that batch.

    def mark_spooled(self, at: float, split: str, size: int) -> None:
        """Record that the camera has prepared the image, and has it in its spool."""
        self.stage_ends = [at]
        self.split = split
        self.bytes_up = size

    def mark_answered(self, received: float, started: float, finished: float, at: float, size: int) -> None:
        """Record when the cloud received, started and finished it, and when its answer reached the camera."""
        self.status = "answered"
        self.stage_ends += received, started, finished, at
        self.bytes_down = size

    def mark_rejected(self, size: int = 0) -> None:
        """Record a rejection of `size` bytes. A rejection by the camera itself crosses no network."""
        self.status = "rejected"
        self.bytes_down = size if self.bytes_up else 0

    def mark_served(self, cloud: str, seconds: float, batch: int) -> None:
        """Record the image's share of the time that a cloud worked on its batch."""
        self.cloud = cloud
        self.cloud_service = seconds
        self.batch = batch

    @property
    def latency(self) -> float:
        """The time from capture to answer, which is infinite if there was no answer."""
        return self.stage_ends[-1] - self.captured if self.status == "answered" else math.inf

    @property
    def stages(self) -> list[float]:
        """The time spent in each stage that has ended."""
        return [end - start for start, end in zip([self.captured, *self.stage_ends], self.stage_ends, strict=False)]


def requests_of(scenario: Scenario) -> dict[str, list[Request]]:
    """Return a new row for each capture that a scenario schedules, by camera."""
    return {
        name: [
            Request(name, number, spec.slice or DEFAULT_SLICE, due)
            for number, due in enumerate(spec.arrivals.times(scenario.duration, f"{scenario.seed} {name} arrivals"))
        ]
        for name, spec in scenario.each_camera()
    }


@dataclass(frozen=True)
class TimelineEntry:
    """One event of the scenario, or one decision of the controller."""

    at_s: float
    source: Literal["event", "controller"]
    kind: str
    subject: str
    text: str

    def __str__(self) -> str:
        actor = "the controller " if self.source == "controller" else ""
        return f"{self.at_s:8.3f} s  {actor}{self.text}"

    def summary(self) -> TimelineSummary:
        """Return the entry as a run's summary holds it."""
        return {"at_s": self.at_s, "source": self.source, "kind": self.kind, "subject": self.subject, "text": self.text}


def timeline_of(
    changes: Iterable[Change], decisions: Iterable[Decision], elapsed: float, zero: float = 0
) -> list[TimelineEntry]:
    """Merge the events of the first `elapsed` seconds with the controller's decisions, in order of time.

    `zero` is the start of the run, on the clock that timed the decisions.
    """
    entries = [
        TimelineEntry(change.at, "event", change.kind, change.name, str(change))
        for change in changes
        if change.at <= elapsed
    ]
    entries += [
        TimelineEntry(round(decision.at - zero, 6), "controller", decision.kind, decision.subject, decision.text)
        for decision in decisions
        if decision.at >= zero
    ]
    return sorted(entries, key=lambda entry: entry.at_s)


def count_time_bins(duration: float) -> int:
    """Return the number of equal time bins in which a run counts its delivered traffic."""
    return min(max(round(duration * _BINS_PER_SECOND), 1), _MAX_BINS)


@dataclass(frozen=True)
class Run:
    """Everything that a backend measured in one run. A channel is one direction of a link or a cell."""

    backend: str
    requests: list[Request]
    delivered: dict[str, list[int]]  # Each slice's uplink bytes, in equal time bins.
    delivered_by: dict[str, int]  # The same bytes, as a total for each device.
    dropped: dict[str, dict[str, int]]  # Dropped frames, by channel and cause.
    waits: dict[str, dict[str, float]]  # The mean queueing delay in seconds, by channel and slice.
    timeline: list[TimelineEntry]
    fidelity: Fidelity
    downlink: dict[str, list[int]] = field(default_factory=dict)  # Like `delivered`, or empty if it is not known.
    unmarked: int = 0  # The delivered bytes that carried no slice's DSCP.
    example: dict[str, Any] | None = None  # The explained eye that the report shows.
    notes: list[str] = field(default_factory=list)
    logs: dict[str, bytes] = field(default_factory=dict)
    runtimes: dict[str, str] = field(default_factory=dict)  # What each live cloud ran its model on.
    records: dict[str, int] | None = None  # The records in the clouds' stores, if the backend has real stores.
    versions: dict[str, str] = field(default_factory=dict)  # The versions of software that only this backend uses.


@dataclass(frozen=True)
class Progress:
    """How far a run has come: the seconds on its clock, and how many of its images are finished."""

    elapsed: float
    finished: int
    images: int


@dataclass(frozen=True)
class PrecomputeProgress:
    """How far the emulator has come with running the live nodes' models, before the clock starts."""

    finished: int
    steps: int

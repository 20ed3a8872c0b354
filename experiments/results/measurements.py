"""What a backend hands over: a row for each image, and what the network and the host did meanwhile."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ...controller.policy.state import Decision
from ...topologies.events import Change

STAGES = ("edge", "uplink", "queue", "cloud", "downlink")
REAL = "real"  # the backend of a standalone camera


@dataclass(slots=True)
class Request:
    """Times are seconds from the start of the run."""

    camera: str
    number: int
    slice: str
    captured: float
    status: Literal["answered", "rejected", "unanswered"] = "unanswered"
    stage_ends: list[float] = field(default_factory=list)  # of as many STAGES as are known
    bytes_up: int = 0
    bytes_down: int = 0
    risk: float | None = None
    host_delay: float = 0  # at most this much of its latency was the host's fault
    split: str = ""  # once the camera has prepared it
    edge_service: float = 0  # the time that it took a worker of its camera, without waiting
    cloud: str = ""  # the last that served it,
    cloud_service: float = 0  # its share of that worker's time,
    batch: int = 0  # and the images that shared it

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
        """Record a rejection of that size. One by the camera itself crosses no network."""
        self.status = "rejected"
        self.bytes_down = size if self.bytes_up else 0

    def mark_served(self, cloud: str, seconds: float, batch: int) -> None:
        """Record the image's share of the time that a cloud worked on its batch."""
        self.cloud = cloud
        self.cloud_service = seconds
        self.batch = batch

    @property
    def latency(self) -> float:
        return self.stage_ends[-1] - self.captured if self.status == "answered" else math.inf

    @property
    def stages(self) -> list[float]:
        return [end - start for start, end in zip([self.captured, *self.stage_ends], self.stage_ends, strict=False)]


@dataclass(frozen=True)
class TimelineEntry:
    at_s: float
    source: Literal["event", "controller"]
    kind: str
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.at_s:8.3f} s  {'the controller ' * (self.source == 'controller')}{self.text}"


def timeline_of(
    changes: Iterable[Change], decisions: Iterable[Decision], elapsed: float, zero: float = 0
) -> list[TimelineEntry]:
    """`zero` is when the run began, on the decisions' clock."""
    moments = [TimelineEntry(c.at, "event", c.kind, c.name, str(c)) for c in changes if c.at <= elapsed]
    moments += [
        TimelineEntry(round(d.at - zero, 6), "controller", d.kind, d.subject, d.text) for d in decisions if d.at >= zero
    ]
    return sorted(moments, key=lambda moment: moment.at_s)


def bins_for(duration: float) -> int:
    """The steps in which delivered traffic is counted."""
    return min(max(round(duration * 2), 1), 600)


@dataclass(frozen=True)
class Run:
    backend: str
    requests: list[Request]
    delivered: dict[str, list[int]]  # bytes of uplink by slice, in equal steps of the duration
    delivered_by: dict[str, int]  # the same bytes, by device
    dropped: dict[str, dict[str, int]]  # frames, by channel and cause
    waits: dict[str, dict[str, float]]  # mean seconds in a queue, by channel and slice
    timeline: list[TimelineEntry]
    fidelity: dict[str, Any]
    downlink: dict[str, list[int]] = field(default_factory=dict)  # like `delivered`, where it is known
    unmarked: int = 0  # of the delivered bytes
    example: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    logs: dict[str, bytes] = field(default_factory=dict)
    runtimes: dict[str, str] = field(default_factory=dict)  # what each live cloud ran its model on
    records: dict[str, int] | None = None  # a count of the clouds' stores, where there are real ones
    versions: dict[str, str] = field(default_factory=dict)  # of what only this backend uses


@dataclass(frozen=True)
class Progress:
    elapsed: float
    finished: int
    images: int


@dataclass(frozen=True)
class Preparing:
    """Progress with the live nodes' models, before the clock starts."""

    finished: int
    steps: int

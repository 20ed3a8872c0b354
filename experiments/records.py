"""What a backend hands over: a row for each image, and what the network and the host did meanwhile."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

STAGES = ("edge", "uplink", "queue", "cloud", "downlink")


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
    held_up: float = 0  # at most this much of its latency was the host's fault

    @property
    def latency(self) -> float:
        return self.stage_ends[-1] - self.captured if self.status == "answered" else math.inf

    @property
    def stages(self) -> list[float]:
        return [end - start for start, end in zip([self.captured, *self.stage_ends], self.stage_ends, strict=False)]


@dataclass(frozen=True)
class Moment:
    at_s: float
    source: Literal["event", "controller"]
    kind: str
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.at_s:8.3f} s  {'the controller ' * (self.source == 'controller')}{self.text}"


@dataclass(frozen=True)
class Run:
    backend: str
    requests: list[Request]
    delivered: dict[str, list[int]]  # bytes by slice, in equal steps of the duration
    unmarked: int  # of those bytes
    dropped: dict[str, dict[str, int]]  # frames, by channel and cause
    timeline: list[Moment]
    fidelity: dict[str, Any]
    example: dict[str, Any] | None
    logs: dict[str, bytes]
    runtimes: dict[str, str]  # what each live cloud ran its model on


@dataclass(frozen=True)
class Progress:
    elapsed: float
    finished: int
    images: int

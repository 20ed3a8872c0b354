"""The types of a run's summary. It is plain data, exactly as in `summary.json`, and docs/results.md explains its keys.

`summary.py` builds it, `writer.py` writes it, and `reader.py` checks a stored one against these types.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot check the standard library's.

from ..scenario.network_description import NetworkDescription

FORMAT = 2  # The version of a run's whole folder of results.

Verdict = Literal["pass", "fail", "inconclusive"]
Statistic = Literal["p50", "p95", "p99", "max"]
STATISTICS: tuple[Statistic, ...] = ("p50", "p95", "p99", "max")

LatencyBounds = dict[str, list[float | None]]  # Each percentile's lower and upper bound in ms. None is infinite.


class RequestCounts(TypedDict):
    captured: int
    answered: int
    rejected: int
    unanswered: int


class LatencyStatistics(TypedDict):
    """Latencies in milliseconds. None means that the latency is infinite, or that there were no images."""

    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None


class ResourceLoad(TypedDict):
    place: str
    load: float  # The offered load, as a share of the resource's capacity.


class SliceSummary(TypedDict):
    requests: RequestCounts
    latency_ms: LatencyStatistics
    latency_bounds_ms: LatencyBounds | None  # None in results of format 1.
    busiest: ResourceLoad | None
    splits: dict[str, int]
    mean_stage_ms: dict[str, float]  # Empty if no image was answered.
    uplink_mbps: float
    uplink_mbps_over_time: list[float]
    downlink_mbps: float | None  # None on a real network, and in results of format 1.
    downlink_mbps_over_time: list[float]


class BudgetSummary(TypedDict):
    """The judgement of one limit of a budget, which is a service level objective (SLO). See `budgets.Judgement`."""

    slice: str | None
    cameras: str | None
    budget: str
    metric: str
    limit: float
    observed: float | None
    verdict: Verdict
    reason: str
    settling_duration_s: float | None
    stage: str | None
    place: str | None


class TimelineSummary(TypedDict):
    """One event of the scenario, or one decision of the controller."""

    at_s: float
    source: Literal["event", "controller"]
    kind: str
    subject: str
    text: str


class Lateness(TypedDict):
    """How long after its due time the link engine forwarded a frame, in milliseconds."""

    p50: float
    p99: float
    max: float


class Fidelity(TypedDict):
    """Whether a run's numbers can be trusted. Only the emulator gives the optional measurements behind that."""

    trustworthy: bool
    reasons: list[str]  # Why the run is untrustworthy.
    real_time_priority: NotRequired[bool]
    frames: NotRequired[int]
    late_frames: NotRequired[int]
    spilled_frames: NotRequired[int]
    lateness_ms: NotRequired[Lateness]
    stalled_share: NotRequired[float]
    live_cpu_s: NotRequired[float]
    live_cpu_wait_s: NotRequired[float]
    p95_host_delay_ms: NotRequired[dict[str, float]]


class HostProvenance(TypedDict):
    cpu: str
    cores: int
    system: str
    kernel: str


class FileDigest(TypedDict):
    file: str
    sha256: str


class ControllerProvenance(TypedDict):
    """Which controller ran the switches. Only a third-party application has a file."""

    kind: Literal["own", "app", "command"]
    file: NotRequired[str]
    sha256: NotRequired[str]


class Provenance(TypedDict):
    """When, where and with what a run was made."""

    finished: str
    seed: int
    tcp: str
    compute: dict[str, dict[str, str | dict[str, Any]]]  # Each `compute:` setting, under "cameras" or "clouds".
    runtimes: dict[str, str]
    host: HostProvenance
    versions: dict[str, str]
    models_sha256: dict[str, str]
    controller: ControllerProvenance
    plugins: list[FileDigest]


class Summary(TypedDict):
    format: int
    name: str
    backend: str
    verdict: Verdict
    duration_s: float
    requests: RequestCounts
    slices: dict[str, SliceSummary]
    records: dict[str, int] | None
    budgets: list[BudgetSummary]
    dropped_frames: dict[str, dict[str, int]]
    queueing_ms: dict[str, dict[str, float]]
    timeline: list[TimelineSummary]
    unmarked_share: float
    notes: list[str]
    fidelity: Fidelity
    provenance: Provenance
    network: NetworkDescription

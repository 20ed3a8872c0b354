"""Decides whether the host kept up well enough for a run's numbers to describe the scenario and not the host."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...dataplane.relay.lateness import LATENESS_TOLERANCE
from ...topologies.emulation.engine_stats import EngineReport
from ..results.confidence import percentile_ms
from ..results.measurements import Request
from ..results.schema import Fidelity
from .service_time import Step

_MAX_LATE_SHARE = 0.01
_MAX_LATENESS = 0.1  # In seconds.
_MAX_SPILLED_SHARE = 0.001
_MIN_OFFERED_SHARE = 0.98  # Background UDP must really send this share of its rate.
_MAX_HOST_DELAY_SHARE = 0.05  # The host may add this share to a slice's p95 latency.


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)


def _p95_with_and_without_host_delay(requests: Sequence[Request]) -> dict[str, tuple[float, float]]:
    """Return both in milliseconds for each slice. Only answered images count, as the others would hide the delay."""
    by_slice = defaultdict(list)
    for row in requests:
        if row.status == "answered":
            by_slice[row.slice].append(row)
    p95s = {}
    for name, rows in by_slice.items():
        measured = percentile_ms([row.latency for row in rows], "p95")
        without_host = percentile_ms([max(row.latency - row.host_delay, 0) for row in rows], "p95")
        p95s[name] = measured or 0, without_host or 0
    return p95s


def notes_on_host_delay(requests: Sequence[Request]) -> list[str]:
    """Return a note for each slice whose p95 the host raised by more than it should, however little that is."""
    return [
        f"{measured - without_host:.1f} ms of slice {name}'s p95 of {measured:.1f} ms is the host's own delay"
        for name, (measured, without_host) in _p95_with_and_without_host_delay(requests).items()
        if measured - without_host > without_host * _MAX_HOST_DELAY_SHARE
    ]


def judge_fidelity(
    engine: EngineReport,
    steps: Sequence[Step],
    offered: Mapping[str, float],
    requests: Sequence[Request],
    missing_records: int = 0,
) -> Fidelity:
    """Return the `fidelity` section of a summary. `offered` is the share of its rate that each traffic group sent."""
    reasons = []
    late_share = engine.late_frames / max(engine.frames, 1)
    if late_share > _MAX_LATE_SHARE:
        reasons.append(f"{late_share:.1%} of frames were carried more than {_ms(LATENESS_TOLERANCE):g} ms late")
    if engine.stalled_share > _MAX_LATE_SHARE:
        reasons.append(f"the link engine was stalled for {engine.stalled_share:.1%} of the time")
    if engine.lateness_max > _MAX_LATENESS:
        reasons.append(f"the network once fell {engine.lateness_max * 1000:.0f} ms behind")
    if engine.spilled > _MAX_SPILLED_SHARE * engine.frames:
        reasons.append(f"the host dropped {engine.spilled} frames that no emulated link would have dropped")
    for group, share in offered.items():
        if share < _MIN_OFFERED_SHARE:
            reasons.append(f"traffic {group} could send only {share:.0%} of its rate")
    p95s = _p95_with_and_without_host_delay(requests)
    live = [step for step in steps if step.live]
    # Even an idle host takes a millisecond or two to wake an image's nodes, which is over 5% of a very short latency.
    resolution = 0 if live else _ms(LATENESS_TOLERANCE)
    for name, (measured, without_host) in p95s.items():
        if measured - without_host > max(without_host * _MAX_HOST_DELAY_SHARE, resolution):
            reasons.append(
                f"waiting for the host raised the p95 of slice {name} from {without_host:.1f} to {measured:.1f} ms: "
                "stop other programs, or use more cores, fewer devices, less traffic or `--backend simulate`"
            )
    if missing_records:
        reasons.append(f"{missing_records} answered images are in no cloud's store")
    return {
        "trustworthy": not reasons,
        "reasons": reasons,
        "real_time_priority": engine.real_time,
        "frames": engine.frames,
        "late_frames": engine.late_frames,
        "spilled_frames": engine.spilled,
        "lateness_ms": {
            "p50": _ms(engine.lateness_p50),
            "p99": _ms(engine.lateness_p99),
            "max": _ms(engine.lateness_max),
        },
        "stalled_share": round(engine.stalled_share, 5),
        "live_cpu_s": round(sum(step.worked for step in live), 3),
        "live_cpu_wait_s": round(sum(step.host_delay for step in live), 3),
        "p95_host_delay_ms": {
            name: round(measured - without_host, 3) for name, (measured, without_host) in p95s.items()
        },
    }

"""Decides whether the host kept up well enough for a run's numbers to be the scenario's, and not its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...topologies.emulation.engine_stats import TOLERANCE, EngineReport
from ..results.confidence import percentile_ms
from ..results.measurements import Request
from .service_time import Step

_LATE_SHARE = 0.01
_LONGEST_STALL = 0.1
_SPILLED_SHARE = 0.001
_LEAST_OFFERED = 0.98
_MOST_HOST_DELAY = 0.05  # of a slice's p95


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)


def _p95_with_and_without_host_delay(requests: Sequence[Request]) -> dict[str, tuple[float, float]]:
    """Return both in milliseconds, for each slice. Images that got no answer would hide the delay of the others."""
    by_slice = defaultdict(list)
    for row in requests:
        if row.status == "answered":
            by_slice[row.slice].append(row)
    found = {}
    for name, rows in by_slice.items():
        measured = percentile_ms([row.latency for row in rows], "p95")
        alone = percentile_ms([max(row.latency - row.host_delay, 0) for row in rows], "p95")
        found[name] = measured or 0, alone or 0
    return found


def judge_fidelity(
    engine: EngineReport,
    steps: Sequence[Step],
    offered: Mapping[str, float],
    requests: Sequence[Request],
    missing_records: int = 0,
) -> dict[str, Any]:
    reasons = []
    late_share = engine.late_frames / max(engine.frames, 1)
    if late_share > _LATE_SHARE:
        reasons.append(f"{late_share:.1%} of frames were carried more than {_ms(TOLERANCE):g} ms late")
    if engine.stalled_share > _LATE_SHARE:
        reasons.append(f"the link engine was stalled for {engine.stalled_share:.1%} of the time")
    if engine.lateness_max > _LONGEST_STALL:
        reasons.append(f"the network once fell {engine.lateness_max * 1000:.0f} ms behind")
    if engine.spilled > _SPILLED_SHARE * engine.frames:
        reasons.append(f"the host dropped {engine.spilled} frames that no link was meant to")
    for group, share in offered.items():
        if share < _LEAST_OFFERED:
            reasons.append(f"traffic {group} could send only {share:.0%} of its rate")
    p95s = _p95_with_and_without_host_delay(requests)
    for name, (measured, alone) in p95s.items():
        if measured > alone * (1 + _MOST_HOST_DELAY):
            reasons.append(
                f"waiting for the host raised the p95 of slice {name} from {alone:.1f} to {measured:.1f} ms: "
                "stop other programs, or use more cores, fewer devices, less traffic or `--backend simulate`"
            )
    if missing_records:
        reasons.append(f"{missing_records} answered images are in no cloud's store")
    live = [step for step in steps if step.live]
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
        "p95_host_delay_ms": {name: round(measured - alone, 3) for name, (measured, alone) in p95s.items()},
    }

"""Decides whether the host kept up well enough for a run's numbers to be the scenario's, and not its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...topologies.tally import TOLERANCE, EngineReport
from .steps import Step

_LATE_SHARE = 0.01
_LONGEST_STALL = 0.1
_SPILLED_SHARE = 0.001
_LEAST_OFFERED = 0.98
_WAIT_TO_WORK = 3


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)


def judge_fidelity(engine: EngineReport, steps: Sequence[Step], offered: Mapping[str, float]) -> dict[str, Any]:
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
    worked, waited = sum(step.worked for step in steps), sum(step.waited for step in steps)
    if waited > max(_WAIT_TO_WORK * worked, TOLERANCE * len(steps)):
        reasons.append(f"nodes waited {waited:.1f} s for a CPU to do {worked:.1f} s of work; use fixed compute")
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
        "live_cpu_wait_s": round(sum(step.waited for step in live), 3),
    }

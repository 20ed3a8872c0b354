"""Searches the twin for the largest value of a key that meets every budget."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import InputError
from ..backends import execute
from ..results.bottleneck import find_bottleneck
from ..results.budgets import Judgement, judge
from ..results.confidence import Verdict, fewest_to_pass
from ..results.evidence import Evidence
from ..run_options import Options
from ..scenario.loader import changed, value_at
from ..scenario.model import Scenario
from ..scenario.workload import Budget

_PRECISION = 0.02  # of a quantity; a whole number is exact
_MOST_IMAGES = 1_000_000  # in a trial
_FURTHEST = 2**16  # times the scenario's own value
_MOST_POOLED, _ENOUGH = 64, 5  # times the duration, and times the fewest images that can pass


@dataclass(frozen=True)
class Trial:
    value: float
    verdict: str  # or "invalid"
    images: int
    reason: str = ""
    stage: str | None = None
    resource: str | None = None
    settling_duration_s: float | None = None


@dataclass(frozen=True)
class Capacity:
    key: str
    unit: str
    capacity: float  # 0 if nothing that was tried meets them
    beyond: Trial | None  # the least value that does not, if the search met one
    trials: list[Trial]

    def setting(self) -> str:
        return f"{self.key}={self.capacity:.12g}{self.unit}"


def _judged(scenario: Scenario, options: Options) -> tuple[Evidence, Verdict, list[Judgement]]:
    """More images are drawn while it is undecided on so few that one late one could be the cause."""

    def thin(budget: Budget) -> bool:
        enough = _ENOUGH * max(map(fewest_to_pass, budget.latency or ["max"]))
        return bool(budget.latency or budget.answered) and len(evidence.graded(scenario.groups_under(budget))) < enough

    evidence = Evidence(scenario, execute(scenario, "simulate", options))
    verdict, judgements = judge(evidence)
    runs = 1
    while verdict == "inconclusive" and runs < _MOST_POOLED and any(map(thin, scenario.budgets)):
        if scenario.is_steady:  # one long run is better than many short ones, which all start with empty queues
            runs *= 2
            longer = changed(scenario, [f"duration={scenario.duration * runs:.12g}s"])
            evidence = Evidence(longer, execute(longer, "simulate", options))
        else:
            more = execute(changed(scenario, [f"seed={scenario.seed + runs}"]), "simulate", options)
            runs += 1
            evidence = Evidence(scenario, replace(evidence.run, requests=evidence.run.requests + more.requests))
        verdict, judgements = judge(evidence)
    return evidence, verdict, judgements


def _ran_out(evidence: Evidence, missed: Judgement) -> tuple[str | None, str | None]:
    """What made the slowest images wait, which may not be what took them longest."""
    scenario = evidence.scenario
    budget = next(one for one in scenario.budgets if (one.slice, one.cameras) == (missed.slice, missed.cameras))
    if missed.metric.startswith("uplink_mbps"):
        return "uplink", f"the bandwidth budget of {missed.cameras or missed.slice}"
    groups = scenario.groups_under(budget)
    graded = sorted(evidence.graded(groups), key=lambda request: request.latency)
    if missed.metric == "rejected" or not graded:
        return None, None
    if (busiest := evidence.busiest(groups)) and busiest.model.is_overloaded:
        return busiest.stage, busiest.place
    stage = None if missed.metric.startswith(("latency", "answered")) else missed.metric.partition("_")[0]
    found = find_bottleneck(graded[int(0.95 * len(graded)) :], graded, evidence, stage, waits_only=True)
    return found.stage, found.place


def _try(scenario: Scenario, key: str, value: float, unit: str, options: Options) -> Trial:
    try:
        scenario = changed(scenario, [f"{key}={value:.12g}{unit}"])
    except InputError as error:
        return Trial(value, "invalid", 0, str(error))
    evidence, verdict, judgements = _judged(scenario, options)
    images = len(evidence.run.requests)
    if verdict == "pass":
        return Trial(value, verdict, images)
    missed = next(one for one in judgements if one.verdict == verdict)
    reason = f"{missed.cameras or missed.slice}: {missed.budget}: {missed.reason}"
    return Trial(value, verdict, images, reason, *_ran_out(evidence, missed), missed.settling_duration_s)


def _start(scenario: Scenario, key: str) -> tuple[float, str]:
    if not scenario.budgets:
        raise InputError("capacity is the most that meets the budgets, and this scenario has none")
    given: Any = value_at(scenario, key)
    if isinstance(given, bool) or not (match := re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)([a-zA-Z/%]*)", str(given))):
        raise InputError(f"--scale {key}: it is not a number or a quantity, such as a count or a rate")
    return float(match[1]) or 1, match[2]


def find_capacity(
    scenario: Scenario, key: str, options: Options, on_trial: Callable[[Trial], None] = lambda _: None
) -> Capacity:
    """It takes more of the key to be harder. A verdict that is too close to call does not count as met."""
    start, unit = _start(scenario, key)
    trials: list[Trial] = []

    def attempt(value: float) -> Trial:
        trials.append(trial := _try(scenario, key, value, unit, options))
        on_trial(trial)
        return trial

    value = start
    while (trial := attempt(value)).verdict in ("pass", "inconclusive"):  # chance alone can make one undecided
        if value >= start * _FURTHEST or 2 * trial.images > _MOST_IMAGES:
            break
        value *= 2
    while True:
        met = max((trial.value for trial in trials if trial.verdict == "pass"), default=0)
        beyond = min((trial for trial in trials if trial.value > met), key=lambda trial: trial.value, default=None)
        if beyond is None or (unit and beyond.value <= max(met * (1 + _PRECISION), start / 1024)):
            break
        middle = (met + beyond.value) / 2
        if not met < (value := float(f"{middle:.3g}") if unit else math.floor(middle)) < beyond.value:
            break
        attempt(value)
    return Capacity(key, unit, met if unit else int(met), beyond, trials)

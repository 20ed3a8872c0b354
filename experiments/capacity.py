"""Searches the twin for the largest value of a key that meets every budget."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..topologies.user_files import InputError
from .blame import blame
from .budgets import Judgement, fewest_to_pass, graded_under, judge
from .loading import ScenarioError, changed, value_at
from .options import Options
from .records import Run
from .running import execute
from .scenario import Scenario

_PRECISION = 0.02  # of a quantity; a whole number is exact
_MOST_IMAGES = 1_000_000  # in a trial
_FURTHEST = 2**16  # times the scenario's own value
_MOST_POOLED = 64


@dataclass(frozen=True)
class Trial:
    value: float
    verdict: str  # or "invalid"
    reason: str = ""
    stage: str | None = None
    resource: str | None = None


@dataclass(frozen=True)
class Capacity:
    key: str
    unit: str
    capacity: float  # 0 if nothing that was tried meets them
    beyond: Trial | None  # the least value that does not, if the search met one
    trials: list[Trial]

    def setting(self) -> str:
        return f"{self.key}={self.capacity:.12g}{self.unit}"


def _pooled(scenario: Scenario, options: Options) -> tuple[Scenario, Run]:
    """Further seeds are added for as long as some budget has too few images to pass at all."""
    run, seeds = execute(scenario, "simulate", options), 1

    def too_few() -> bool:
        return any(
            len(graded_under(budget, scenario, run.requests)) < max(map(fewest_to_pass, budget.latency or ["max"]))
            for budget in scenario.budgets
            if budget.latency or budget.answered
        )

    while seeds < _MOST_POOLED and too_few():
        more = execute(changed(scenario, [f"seed={scenario.seed + seeds}"]), "simulate", options)
        run, seeds = replace(run, requests=run.requests + more.requests), seeds + 1
    return scenario, run


def _ran_out(scenario: Scenario, run: Run, missed: Judgement) -> tuple[str | None, str | None]:
    """What made the slowest images wait, which may not be what took them longest."""
    budget = next(one for one in scenario.budgets if (one.slice, one.cameras) == (missed.slice, missed.cameras))
    if missed.metric.startswith("uplink_mbps"):
        return "uplink", f"the bandwidth budget of {missed.cameras or missed.slice}"
    graded = sorted(graded_under(budget, scenario, run.requests), key=lambda request: request.latency)
    stage = None if missed.metric.startswith(("latency", "answered")) else missed.metric.partition("_")[0]
    found = blame(graded[int(0.95 * len(graded)) :], graded, scenario, run, stage, waits_only=True) if graded else None
    return (found.stage, found.place) if found else (None, None)


def _try(scenario: Scenario, key: str, value: float, unit: str, options: Options) -> Trial:
    try:
        scenario, run = _pooled(changed(scenario, [f"{key}={value:.12g}{unit}"]), options)
    except ScenarioError as error:
        return Trial(value, "invalid", str(error))
    verdict, judgements = judge(scenario, run)
    if verdict == "pass":
        return Trial(value, verdict, f"{len(run.requests)} images")
    missed = next(one for one in judgements if one.verdict == verdict)
    reason = f"{missed.cameras or missed.slice}: {missed.budget}: {missed.reason}"
    return Trial(value, verdict, reason, *_ran_out(scenario, run, missed))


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
    value, unit = start, _ = _start(scenario, key)
    trials: list[Trial] = []
    met, beyond = 0.0, None
    while True:
        trials.append(trial := _try(scenario, key, value, unit, options))
        on_trial(trial)
        met, beyond = (value, beyond) if trial.verdict == "pass" else (met, trial)
        if beyond is None:
            if value >= start * _FURTHEST or 2 * int(trial.reason.split()[0]) > _MOST_IMAGES:
                break
            value *= 2
            continue
        middle = (met + beyond.value) / 2
        value = float(f"{middle:.3g}") if unit else math.floor(middle)
        if value <= met or beyond.value <= met * (1 + _PRECISION * bool(unit)) or (unit and value < start / 1024):
            break
    return Capacity(key, unit, met if unit else int(met), beyond, trials)

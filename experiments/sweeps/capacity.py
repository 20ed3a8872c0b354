"""Searches the twin for the largest value of a key that meets every budget (SLO)."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...common.errors import InputError
from ..backends import execute
from ..results.bottleneck import find_bottleneck
from ..results.budgets import Judgement, judge
from ..results.confidence import fewest_to_pass
from ..results.evidence import Evidence
from ..results.schema import Verdict
from ..run_options import RunOptions
from ..scenario.loader import changed, value_at
from ..scenario.model import Scenario
from ..scenario.workload import Budget

_PRECISION = 0.02  # A quantity is found to within this share. A whole number is found exactly.
_MAX_TRIAL_IMAGES = 1_000_000
_MAX_SCALE = 2**16  # The search goes no higher than this many times the scenario's own value,
_MIN_SCALE = 1 / 1024  # and no lower than this many times.
_MAX_DURATIONS = 64  # An undecided trial is extended to at most this many times the scenario's duration,
_ENOUGH_IMAGES_FACTOR = 5  # or until it has this many times the fewest images that can pass.


@dataclass(frozen=True)
class Trial:
    """The outcome of one value of the key. Unless it passed, it names the limit that was missed and the bottleneck."""

    value: float
    verdict: str  # A verdict, or "invalid" if the scenario does not allow the value.
    images: int
    reason: str = ""
    stage: str | None = None
    resource: str | None = None
    settling_duration_s: float | None = None


@dataclass(frozen=True)
class Capacity:
    """The outcome of a search. The fields are the keys that `capacity --json` prints."""

    key: str
    unit: str
    capacity: float  # The largest value that met the budgets, or 0 if none did.
    beyond: Trial | None  # The smallest larger value that was tried, if there is one.
    trials: list[Trial]

    def setting(self) -> str:
        """Return the capacity as an argument of `--set`."""
        return f"{self.key}={self.capacity:.12g}{self.unit}"


def _has_few_images(budget: Budget, evidence: Evidence) -> bool:
    """Return whether a budget has so few images that a single late one could leave it undecided."""
    if not budget.latency and not budget.answered:
        return False
    enough = _ENOUGH_IMAGES_FACTOR * max(map(fewest_to_pass, budget.latency or ["max"]))
    return len(evidence.graded(evidence.scenario.groups_under(budget))) < enough


def _run_and_judge(scenario: Scenario, options: RunOptions) -> tuple[Evidence, Verdict, list[Judgement]]:
    """Run the twin and judge it, and gather more images for as long as too few may be why it is undecided."""
    evidence = Evidence(scenario, execute(scenario, "simulate", options))
    verdict, judgements = judge(evidence)
    durations = 1
    while verdict == "inconclusive" and durations < _MAX_DURATIONS:
        if not any(_has_few_images(budget, evidence) for budget in scenario.budgets):
            break
        if scenario.is_steady:  # One long run is better than many short ones, which all start with empty queues.
            durations *= 2
            longer = changed(scenario, [f"duration={scenario.duration * durations:.12g}s"])
            evidence = Evidence(longer, execute(longer, "simulate", options))
        else:
            another = execute(changed(scenario, [f"seed={scenario.seed + durations}"]), "simulate", options)
            durations += 1
            evidence = Evidence(scenario, replace(evidence.run, requests=evidence.run.requests + another.requests))
        verdict, judgements = judge(evidence)
    return evidence, verdict, judgements


def _exhausted_resource(evidence: Evidence, missed: Judgement) -> tuple[str | None, str | None]:
    """Return the stage and the resource that made the slowest images wait, which may not be what took longest."""
    if missed.metric.startswith("uplink_mbps"):
        return "uplink", f"the bandwidth budget of {missed.cameras or missed.slice}"
    scenario = evidence.scenario
    budget = next(
        budget for budget in scenario.budgets if budget.slice == missed.slice and budget.cameras == missed.cameras
    )
    groups = scenario.groups_under(budget)
    graded = sorted(evidence.graded(groups), key=lambda request: request.latency)
    if missed.metric == "rejected" or not graded:
        return None, None
    busiest = evidence.busiest(groups)
    if busiest and busiest.model.is_overloaded:
        return busiest.stage, busiest.place
    stage = None if missed.metric.startswith(("latency", "answered")) else missed.metric.partition("_")[0]
    slowest = graded[int(0.95 * len(graded)) :]
    bottleneck = find_bottleneck(slowest, graded, evidence, stage, waits_only=True)
    return bottleneck.stage, bottleneck.place


def _run_trial(scenario: Scenario, key: str, value: float, unit: str, options: RunOptions) -> Trial:
    try:
        scenario = changed(scenario, [f"{key}={value:.12g}{unit}"])
    except InputError as error:
        return Trial(value, "invalid", 0, str(error))
    evidence, verdict, judgements = _run_and_judge(scenario, options)
    images = len(evidence.run.requests)
    if verdict == "pass":
        return Trial(value, verdict, images)
    missed = next(judgement for judgement in judgements if judgement.verdict == verdict)
    reason = f"{missed.cameras or missed.slice}: {missed.budget}: {missed.reason}"
    stage, resource = _exhausted_resource(evidence, missed)
    return Trial(value, verdict, images, reason, stage, resource, missed.settling_duration_s)


def _starting_value(scenario: Scenario, key: str) -> tuple[float, str]:
    """Return the scenario's own value of the key, or 1 in place of 0, and its unit. A count has no unit."""
    match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)([a-zA-Z/%]*)", str(value_at(scenario, key)))
    if not match:
        raise InputError(f"--scale {key}: it is not a number or a quantity, such as a count or a rate")
    return float(match[1]) or 1, match[2]


def find_capacity(
    scenario: Scenario, key: str, options: RunOptions, on_trial: Callable[[Trial], None] = lambda _: None
) -> Capacity:
    """Double the key's value until a budget breaks, and then bisect.

    The search assumes that a larger value makes the budgets harder to meet. An inconclusive trial does not meet them.
    """
    if not scenario.budgets:
        raise InputError("capacity is the largest value that meets the budgets, and this scenario has none")
    start, unit = _starting_value(scenario, key)
    trials: list[Trial] = []

    def attempt(value: float) -> Trial:
        trial = _run_trial(scenario, key, value, unit, options)
        trials.append(trial)
        on_trial(trial)
        return trial

    trial = attempt(start)
    while trial.verdict in ("pass", "inconclusive"):  # Chance alone can make a trial inconclusive.
        if trial.value >= start * _MAX_SCALE or 2 * trial.images > _MAX_TRIAL_IMAGES:
            break
        trial = attempt(2 * trial.value)
    while True:
        met = max((trial.value for trial in trials if trial.verdict == "pass"), default=0)
        beyond = min((trial for trial in trials if trial.value > met), key=lambda trial: trial.value, default=None)
        if beyond is None or (unit and beyond.value <= max(met * (1 + _PRECISION), start * _MIN_SCALE)):
            break
        middle = (met + beyond.value) / 2
        value = float(f"{middle:.3g}") if unit else math.floor(middle)
        if not met < value < beyond.value:
            break
        attempt(value)
    return Capacity(key, unit, met if unit else int(met), beyond, trials)

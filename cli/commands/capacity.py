"""`opticnerve capacity` searches for the largest value of a key that meets every budget."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, TypedDict

from ..options import add_json
from ..scenarios import add_scenario, load_scenario, progress_reporter
from ..startup import fast_imports
from ..status import FAILED, NO_VERDICT, SUCCESS, status_of
from ..terminal import Advance, print_table, progress_bar

if TYPE_CHECKING:
    from ...experiments.results.schema import BudgetSummary, Verdict
    from ...experiments.run_options import RunOptions
    from ...experiments.scenario.model import Scenario
    from ...experiments.sweeps.capacity import Capacity


class _Confirmation(TypedDict):
    """The emulator's verdict on the capacity that the twin found."""

    verdict: "Verdict"
    budgets: "list[BudgetSummary]"


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument(
        "--scale", required=True, metavar="KEY", help="the key of the scenario to raise, such as cameras.ward.count"
    )
    parser.add_argument("--confirm", action="store_true", help="also run the value that was found in the emulator")
    add_json(parser)


def _confirm(scenario: "Scenario", found: "Capacity", run_options: "RunOptions", advance: Advance) -> _Confirmation:
    from ...experiments.backends import execute
    from ...experiments.results.budgets import judge
    from ...experiments.results.evidence import Evidence
    from ...experiments.scenario.loader import changed
    from ...experiments.sweeps.executors import emulation_lock

    at_capacity = changed(scenario, [found.setting()])
    with emulation_lock():
        emulated = execute(at_capacity, "emulate", run_options, progress_reporter(advance, at_capacity))
    verdict, judgements = judge(Evidence(at_capacity, emulated))
    return {"verdict": verdict, "budgets": [judgement.summary() for judgement in judgements]}


def _print_capacity(found: "Capacity") -> None:
    rows = (
        [f"{trial.value:g}{found.unit}", trial.verdict, trial.reason or f"{trial.images:,} images"]
        for trial in sorted(found.trials, key=lambda trial: trial.value)
    )
    print_table([found.key, "verdict", "evidence"], rows)
    beyond = found.beyond
    if not found.capacity:
        print(f"No value of {found.key} that was tried meets every budget.")
    elif beyond:
        print(f"Capacity: {found.setting()}")
    else:
        print(f"Capacity: at least {found.setting()}, where the search ends. No budget was broken.")
    if not beyond:
        return
    if beyond.settling_duration_s:
        undecided = f"{beyond.value:g}{found.unit} is undecided, so the capacity may be higher"
        print(f"{undecided}: try --set duration={beyond.settling_duration_s:g}s.")
    if beyond.resource:
        print(f"What runs out: {beyond.resource}, in the {beyond.stage} stage.")
    else:
        print(f"What stops it: {beyond.reason}")


def _print_confirmation(confirmation: _Confirmation) -> None:
    from ...experiments.results.formatting import budget_cells

    print_table(["emulated", "budget", "verdict", "evidence"], map(budget_cells, confirmation["budgets"]))
    print(f"In the emulator: {confirmation['verdict']}")


def run(options: Namespace) -> int:
    with fast_imports():
        import json
        from dataclasses import asdict

        from ...experiments.run_options import RunOptions
        from ...experiments.sweeps.capacity import find_capacity

    scenario = load_scenario(options)
    run_options = RunOptions(tuple(options.plugin))
    confirmation = None
    with progress_bar("searching") as advance:
        found = find_capacity(
            scenario, options.scale, run_options, lambda trial: advance(0, 0, f"{trial.value:g}: {trial.verdict}")
        )
        if options.confirm and found.capacity:
            confirmation = _confirm(scenario, found, run_options, advance)
    if options.json:
        resource = found.beyond.resource if found.beyond else None
        print(json.dumps(asdict(found) | {"resource": resource, "emulated": confirmation}, indent=1))
    else:
        _print_capacity(found)
        if confirmation:
            _print_confirmation(confirmation)
    if confirmation:
        return status_of({confirmation["verdict"]})
    if found.capacity:
        return SUCCESS
    return FAILED if found.beyond and found.beyond.verdict == "fail" else NO_VERDICT

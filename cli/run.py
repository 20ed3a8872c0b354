"""`run`, `validate` and `shell`."""

import signal
import sys
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..experiments.backends import BACKENDS, execute, store
from ..experiments.plugins import load_plugins
from ..experiments.results.folders import VALIDATION, capturing, claim
from ..experiments.results.measurements import Preparing, Progress
from ..experiments.results.reader import megabits, milliseconds
from ..experiments.run_options import Options
from ..experiments.scenario.loader import load
from ..experiments.scenario.model import Scenario
from .main import status_of
from .terminal import Advance, print_table, progress_bar

_MOST_MOMENTS = 30
_RATES = "uplink Mbit/s", "downlink Mbit/s"


def scenario_of(options: Namespace) -> Scenario:
    load_plugins(options.plugin)
    return load(options.scenario, options.set)


def show_progress(advance: Advance, scenario: Scenario, news: Progress | Preparing) -> None:
    if isinstance(news, Preparing):
        advance(news.finished, news.steps, "running the live nodes' models on every image")
        return
    phase = "waiting for answers, " if news.elapsed > scenario.duration else ""
    advance(news.elapsed, scenario.duration, f"{phase}{news.finished} of {news.images} images done")


def _print_budgets(summary: dict[str, Any]) -> None:
    rows = (
        [row.get("cameras") or row["slice"], row["budget"], row["verdict"], row["reason"]] for row in summary["budgets"]
    )
    print_table(["for", "budget", "verdict", "evidence"], rows)


def _distrust(fidelity: dict[str, Any]) -> str:
    hint = "" if fidelity.get("real_time_priority", True) else " It lacked real-time priority: see `opticnerve doctor`."
    return f"Untrustworthy: {'; '.join(fidelity['reasons'])}.{hint}"


def print_summary(summary: dict[str, Any]) -> None:
    print_table(
        ["slice", "captured", "answered", "rejected", "p50 ms", "p95 ms", "p99 ms", "max ms", *_RATES],
        (
            [name, *list(row["requests"].values())[:3], *milliseconds(row), *megabits(row)]
            for name, row in summary["slices"].items()
        ),
        numbers_from=1,
    )
    _print_budgets(summary)
    moments = [[f"{row['at_s']:.3f}", row["source"], row["text"]] for row in summary["timeline"]]
    more = [["", "", f"and {len(moments) - _MOST_MOMENTS} more, in the report"]] * (len(moments) > _MOST_MOMENTS)
    print_table(["at s", "from", "timeline"], moments[:_MOST_MOMENTS] + more)
    for note in summary["notes"]:
        print(f"Note: {note}.")
    fidelity = summary["fidelity"]
    if worked := fidelity.get("live_cpu_s"):
        print(f"Live nodes computed for {worked:.1f} s and waited {fidelity['live_cpu_wait_s']:.1f} s for a CPU.")
    if not fidelity["trustworthy"]:
        print(_distrust(fidelity))
    if not summary["budgets"]:
        print("There are no budgets, so nothing was judged.")
    print(f"Verdict: {summary['verdict']}")


def _extras(options: Namespace, captures: Path | None) -> Options:
    return Options(tuple(options.plugin), options.controller_app, options.controller_command, captures)


def run(options: Namespace) -> int:
    scenario, example = scenario_of(options), None
    if options.example_eye:
        from ..experiments.payloads import explained_eye

        example = explained_eye(scenario, options.example_eye)
    with (
        claim(options.out, scenario.name) as folder,
        capturing(options.pcap, folder) as captures,
        progress_bar("starting the network") as advance,
    ):
        extras = _extras(options, captures)
        outcome = execute(scenario, options.backend, extras, partial(show_progress, advance, scenario))
        advance(1, 1, "writing the results")
        summary = store(folder, scenario, extras, replace(outcome, example=example), figures=options.figures)
    print_summary(summary)
    print(f"Report: {folder / 'report.html'}")
    return status_of({summary["verdict"]})


def validate(options: Namespace) -> int:
    scenario, extras = scenario_of(options), Options(tuple(options.plugin))
    with (
        claim(options.out, f"{scenario.name}-validation", VALIDATION) as folder,
        progress_bar("starting the network") as advance,
    ):
        from ..experiments import validation
        from ..experiments.results.evidence import Evidence
        from ..experiments.sweeps.executors import sole_emulation

        with claim(folder / BACKENDS[0], "") as real, claim(folder / BACKENDS[1], "") as twin:
            with sole_emulation():
                emulated = execute(scenario, "emulate", extras, partial(show_progress, advance, scenario))
            advance(1, 1, "running the twin")
            simulated = execute(scenario, "simulate", extras, measured=emulated)
            summary = store(real, scenario, extras, emulated)
            store(twin, scenario, extras, simulated)
        verdict, reason = validation.write_validation(
            folder, Evidence(scenario, emulated), Evidence(scenario, simulated)
        )
        tables, report = validation.report_validation(folder)
    for table in tables:
        print_table(*table.printable)
    _print_budgets(summary)
    if not summary["fidelity"]["trustworthy"]:
        print(_distrust(summary["fidelity"]))
    print(f"{reason}\nVerdict, as emulated: {summary['verdict']}\nReport: {report}")
    return status_of({summary["verdict"], verdict})


def shell(options: Namespace) -> int:
    from ..experiments.emulator.emulate import open_shell

    scenario = scenario_of(options)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command at the prompt
    with claim(None, scenario.name) if options.pcap else nullcontext(Path()) as folder:
        with capturing(options.pcap, folder) as captures:
            fidelity = open_shell(scenario, _extras(options, captures))
        if options.pcap:
            print(f"Captures: {folder / 'captures'}")
    if not fidelity["trustworthy"]:
        print(f"opticnerve: measurements here were untrustworthy: {'; '.join(fidelity['reasons'])}", file=sys.stderr)
    return 0

"""`run` and `shell`."""

import signal
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..experiments.emulate import emulate, open_shell
from ..experiments.loading import load
from ..experiments.options import Options
from ..experiments.plugins import load_plugins
from ..experiments.records import Progress
from ..experiments.results import capturing, claim, write_results
from .terminal import print_table, progress_bar

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
_MOST_MOMENTS = 30


def _print_summary(summary: dict[str, Any]) -> None:
    def milliseconds(row: dict[str, Any]) -> list[str]:
        missing = "inf" if row["requests"]["unanswered"] else "-"
        return [missing if value is None else f"{value:.1f}" for value in row["latency_ms"].values()]

    print_table(
        ["slice", "captured", "answered", "rejected", "p50 ms", "p95 ms", "p99 ms", "max ms", "uplink Mbit/s"],
        (
            [name, *list(row["requests"].values())[:3], *milliseconds(row), f"{row['uplink_mbps']:.2f}"]
            for name, row in summary["slices"].items()
        ),
        numbers_from=1,
    )
    rows = ([row["slice"], row["budget"], row["verdict"], row["reason"]] for row in summary["budgets"])
    print_table(["slice", "budget", "verdict", "evidence"], rows)
    moments = [[f"{row['at_s']:.3f}", row["source"], row["text"]] for row in summary["timeline"]]
    more = [["", "", f"and {len(moments) - _MOST_MOMENTS} more, in the report"]] * (len(moments) > _MOST_MOMENTS)
    print_table(["at s", "from", "timeline"], moments[:_MOST_MOMENTS] + more)
    for note in summary["notes"]:
        print(f"Note: {note}.")
    fidelity = summary["fidelity"]
    if worked := fidelity["live_cpu_s"]:
        print(f"Live nodes computed for {worked:.1f} s and waited {fidelity['live_cpu_wait_s']:.1f} s for a CPU.")
    if not fidelity["trustworthy"]:
        print(f"Untrustworthy: {'; '.join(fidelity['reasons'])}.")
    print(f"Verdict: {summary['verdict']}")


def _extras(options: Namespace, captures: Path | None) -> Options:
    return Options(tuple(options.plugin), options.controller_app, options.controller_command, captures)


def run(options: Namespace) -> int:
    load_plugins(options.plugin)
    scenario = load(options.scenario, options.set)
    with (
        claim(options.out, scenario.name) as folder,
        capturing(options.pcap, folder) as captures,
        progress_bar("starting the network") as advance,
    ):

        def show(news: Progress) -> None:
            phase = "waiting for answers, " if news.elapsed > scenario.duration else ""
            advance(news.elapsed, scenario.duration, f"{phase}{news.finished} of {news.images} images done")

        outcome = emulate(scenario, extras := _extras(options, captures), show)
        advance(1, 1, "writing the results")
        from ..experiments.report import write_report  # slow imports, which bad input should not wait for
        from ..experiments.summary import summarise

        summary = summarise(scenario, extras, outcome)
        write_results(folder, scenario, outcome, summary)
        report = write_report(folder)
    _print_summary(summary)
    print(f"Report: {report}")
    return _STATUS[summary["verdict"]]


def shell(options: Namespace) -> int:
    load_plugins(options.plugin)
    scenario = load(options.scenario, options.set)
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

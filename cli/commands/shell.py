"""`opticnerve shell` builds a scenario's network in the emulator, and gives the Mininet prompt on it."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from ..scenarios import add_emulator_options, add_scenario, emulator_options, load_scenario
from ..startup import fast_imports
from ..status import SUCCESS


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_emulator_options(parser)


def run(options: Namespace) -> int:
    with fast_imports():
        from ...experiments.emulator.emulate import open_shell
        from ...experiments.results.folders import capture_folder, output_folder

    scenario = load_scenario(options)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for the command that runs at the prompt.
    results = output_folder(None, scenario.name) if options.pcap else nullcontext(Path())
    with results as folder:
        with capture_folder(options.pcap, folder) as captures:
            fidelity = open_shell(scenario, emulator_options(options, captures))
        if options.pcap:
            print(f"Captures: {folder / 'captures'}")
    if not fidelity["trustworthy"]:
        print(f"opticnerve: measurements here were untrustworthy: {'; '.join(fidelity['reasons'])}", file=sys.stderr)
    return SUCCESS

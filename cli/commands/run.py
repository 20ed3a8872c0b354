"""`opticnerve run` runs a scenario on either backend, judges its budgets and writes its results."""

import gc
import sys
from argparse import ArgumentParser, Namespace

from ..interpreted import why_interpreted
from ..options import add_figures, add_out, existing_file
from ..scenarios import (
    add_backend,
    add_emulator_options,
    add_scenario,
    emulator_options,
    load_scenario,
    progress_reporter,
)
from ..startup import fast_imports
from ..status import status_of
from ..terminal import progress_bar


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_out(parser)
    add_backend(parser, "emulate")
    add_figures(parser)
    parser.add_argument(
        "--example-eye",
        type=existing_file,
        metavar="IMAGE",
        help="a photograph of yours for the report to explain, with its patient's values",
    )
    add_emulator_options(parser)


def run(options: Namespace) -> int:
    with fast_imports():
        from dataclasses import replace

        from ...experiments.backends import execute, rare_garbage_collection, store
        from ...experiments.results.folders import capture_folder, output_folder
        from ..summary import print_summary

    scenario = load_scenario(options)
    if problem := why_interpreted():
        print(f"The data plane is slow here: {problem}. See `opticnerve doctor`.", file=sys.stderr)
    example = None
    if options.example_eye:
        from ...experiments.payloads import explained_eye

        example = explained_eye(scenario, options.example_eye)
    with (
        output_folder(options.out, scenario.name) as folder,
        capture_folder(options.pcap, folder) as captures,
        progress_bar("starting the network") as advance,
        rare_garbage_collection(),
    ):
        run_options = emulator_options(options, captures)
        measured = execute(scenario, options.backend, run_options, progress_reporter(advance, scenario))
        advance(1, 1, "writing the results")
        summary = store(folder, scenario, run_options, replace(measured, example=example), figures=options.figures)
        gc.freeze()  # The command is about to end, so what the run leaves behind need not be collected.
    print_summary(summary)
    print(f"Report: {folder / 'report.html'}")
    return status_of({summary["verdict"]})

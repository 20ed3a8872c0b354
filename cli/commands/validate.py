"""`opticnerve validate` runs a scenario on both backends, and judges how far the twin is from the emulator."""

from argparse import ArgumentParser, Namespace

from ..options import add_out
from ..scenarios import add_scenario, load_scenario, progress_reporter
from ..startup import fast_imports
from ..status import status_of
from ..terminal import print_table, progress_bar


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_out(parser)


def run(options: Namespace) -> int:
    scenario = load_scenario(options)
    with fast_imports():
        from ...experiments.backends import execute, store
        from ...experiments.results.evidence import Evidence
        from ...experiments.results.folders import VALIDATION, output_folder
        from ...experiments.run_options import RunOptions
        from ...experiments.sweeps.executors import emulation_lock
        from ...experiments.validation import report_validation, write_validation
        from ..summary import print_budgets, print_if_untrustworthy

    run_options = RunOptions(tuple(options.plugin))
    with (
        output_folder(options.out, f"{scenario.name}-validation", VALIDATION) as folder,
        progress_bar("starting the network") as advance,
    ):
        with (
            output_folder(folder / "emulate", "") as emulator_folder,
            output_folder(folder / "simulate", "") as twin_folder,
        ):
            with emulation_lock():
                emulated = execute(scenario, "emulate", run_options, progress_reporter(advance, scenario))
            advance(1, 1, "running the twin")
            simulated = execute(scenario, "simulate", run_options, measured=emulated)
            summary = store(emulator_folder, scenario, run_options, emulated)
            store(twin_folder, scenario, run_options, simulated)
        twin_verdict, reason = write_validation(folder, Evidence(scenario, emulated), Evidence(scenario, simulated))
        tables, report = report_validation(folder)
    for table in tables:
        print_table(*table.printable)
    print_budgets(summary)
    print_if_untrustworthy(summary["fidelity"])
    print(reason)
    print(f"Verdict, as emulated: {summary['verdict']}")
    print(f"Report: {report}")
    return status_of({summary["verdict"], twin_verdict})

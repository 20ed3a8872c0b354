"""What the commands that take a scenario share: their options, loading it, and showing a run's progress."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .options import existing_file
from .startup import fast_imports
from .terminal import Advance

if TYPE_CHECKING:
    from ..experiments.backends import OnProgress
    from ..experiments.run_options import RunOptions
    from ..experiments.scenario.model import Scenario

# The help lists these without importing the loader. A test holds them to the files.
BUILT_IN_SCENARIOS = ("rural-clinic", "metro-ring", "screening-van", "national-mesh", "eye-hospital")


def add_scenario(parser: ArgumentParser) -> None:
    """Add the scenario argument, with `--set` and `--plugin`."""
    parser.add_argument(
        "scenario",
        metavar="SCENARIO",
        help=f"a YAML file, or the name of a built-in scenario: {', '.join(BUILT_IN_SCENARIOS)}",
    )
    add_scenario_changes(parser)


def add_scenario_changes(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change any key of the scenario, as in cameras.ward.count=8",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        type=existing_file,
        metavar="FILE",
        help="a Python file that adds routing policies or cell schedulers",
    )


def add_backend(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--backend",
        choices=["emulate", "simulate"],
        default=default,
        help="send real packets through real switches, or run the SimPy twin (default: %(default)s)",
    )


def add_emulator_options(parser: ArgumentParser) -> None:
    """Add the options that only the emulator supports: a third-party controller, and packet captures."""
    controller = parser.add_mutually_exclusive_group()
    controller.add_argument(
        "--controller-app",
        type=existing_file,
        metavar="FILE",
        help="a Ryu or OS-Ken application to run in place of opticnerve's controller",
    )
    controller.add_argument(
        "--controller-command",
        metavar="CMD",
        help="a shell command that starts any other controller, which must listen on {host}:{port}",
    )
    parser.add_argument("--pcap", action="store_true", help="save a packet capture of each link and cell")


def load_scenario(options: Namespace) -> "Scenario":
    """Load the plugins and then the scenario, with the changes that `--set` makes."""
    with fast_imports():
        from ..experiments.plugins import load_plugins
        from ..experiments.scenario.loader import load

    load_plugins(options.plugin)
    return load(options.scenario, options.set)


def emulator_options(options: Namespace, captures: Path | None) -> "RunOptions":
    """Return the run options of a command that has `add_emulator_options`."""
    from ..experiments.run_options import RunOptions

    return RunOptions(tuple(options.plugin), options.controller_app, options.controller_command, captures)


def progress_reporter(advance: Advance, scenario: "Scenario") -> "OnProgress":
    """Return a callback that shows a backend's progress on a progress bar."""
    from ..experiments.results.measurements import PrecomputeProgress, Progress

    def show(progress: Progress | PrecomputeProgress) -> None:
        if isinstance(progress, PrecomputeProgress):
            advance(progress.finished, progress.steps, "running the live nodes' models on every image")
            return
        note = f"{progress.finished} of {progress.images} images done"
        if progress.elapsed > scenario.duration:
            note = f"waiting for answers, {note}"
        advance(progress.elapsed, scenario.duration, note)

    return show

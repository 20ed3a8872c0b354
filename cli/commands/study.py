"""`opticnerve study` runs one of the built-in studies."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.errors import InputError
from ..grids import add_grid_options, run_grid
from ..scenarios import add_scenario_changes
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table, progress_bar

# The help lists these without importing the studies. A test holds them to `experiments.studies`.
STUDY_NAMES = ("splits", "accuracy", "slicing", "failover", "placement", "cameras")


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", choices=STUDY_NAMES, help="the study to run")
    add_scenario_changes(parser)
    parser.add_argument(
        "--images",
        type=Path,
        metavar="PATH",
        help="a photograph, or a folder of them, to use (default: variations of the built-in photograph)",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="DIR",
        help="for `accuracy`, the folder that holds each photograph's vessel mask as STEM.png",
    )
    add_grid_options(parser, default_seeds=5)


def _run_accuracy_study(options: Namespace) -> int:
    if options.set:
        raise InputError("the study `accuracy` has no scenario for --set to change")
    with fast_imports():
        from ...experiments.results.folders import output_folder
        from ...experiments.studies.accuracy import ACCURACY, study_accuracy

    with output_folder(options.out, "study accuracy", ACCURACY) as folder, progress_bar("photographs") as advance:
        table = study_accuracy(folder, options.images, options.labels, options.figures, advance)
    print_table(*table.printable)
    print(f"Report: {folder / 'report.html'}")
    return SUCCESS


def _run_grid_study(options: Namespace) -> int:
    if options.labels:
        raise InputError("only the study `accuracy` takes --labels")
    with fast_imports():
        from ...experiments.studies.grids import CLINIC, STUDIES
        from ...experiments.sweeps.runner import SweepDescription

    study = STUDIES[options.name]
    settings = list(study.settings)
    if options.images:
        settings.append(f"cameras.ward.images={options.images}")
    question = study.question
    if options.set:
        settings += options.set
        question += f" Changed by: {', '.join(options.set)}."
    description = SweepDescription(title=f"Study: {options.name}", question=question, plotted=list(study.plotted))
    return run_grid(options, CLINIC, settings, study.axes, description)


def run(options: Namespace) -> int:
    if options.name == "accuracy":
        return _run_accuracy_study(options)
    return _run_grid_study(options)

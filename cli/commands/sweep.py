"""`opticnerve sweep` runs a scenario at each point of a grid of settings."""

from argparse import ArgumentParser, Namespace

from ..grids import add_grid_options, run_grid
from ..scenarios import add_scenario
from ..startup import fast_imports


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument(
        "--vary",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=A,B,C",
        help="an axis of the grid, as a key of the scenario and the values to give it",
    )
    add_grid_options(parser, default_seeds=1)


def run(options: Namespace) -> int:
    with fast_imports():
        from ...experiments.sweeps.grid import axes_of

    return run_grid(options, options.scenario, options.set, axes_of(options.vary))

"""What `sweep` and `study` share: their options, and running a grid of scenarios."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_figures, add_out, positive_int
from .scenarios import add_backend
from .startup import fast_imports
from .status import status_of
from .terminal import print_table, progress_bar

if TYPE_CHECKING:
    from ..experiments.sweeps.grid import Axes
    from ..experiments.sweeps.runner import SweepDescription

_LOG_LINES = 20  # A log gets this many lines of progress at most, in place of a bar.


def add_grid_options(parser: ArgumentParser, default_seeds: int) -> None:
    parser.add_argument(
        "--seeds",
        type=positive_int,
        default=default_seeds,
        metavar="N",
        help="the number of seeds to run at each point of the grid (default: %(default)s)",
    )
    add_out(parser)
    add_backend(parser, "simulate")
    add_figures(parser)
    executor = parser.add_mutually_exclusive_group()
    executor.add_argument(
        "--jobs", type=positive_int, metavar="N", help="the number of runs of the twin at once (default: one a core)"
    )
    executor.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on the Dask cluster whose scheduler has this address (needs the `dask` extra)",
    )


def run_grid(
    options: Namespace,
    scenario: str | Path,
    settings: Sequence[str],
    axes: "Axes",
    description: "SweepDescription | None" = None,
) -> int:
    """Run or resume a grid, print its table, and return the exit status. By default, it is titled by its scenario."""
    with fast_imports():
        from ..experiments.plugins import load_plugins
        from ..experiments.results.folders import output_folder
        from ..experiments.run_options import RunOptions
        from ..experiments.sweeps.grid import points_of
        from ..experiments.sweeps.runner import SWEEP, run_sweep

    load_plugins(options.plugin)
    run_options = RunOptions(tuple(path.resolve() for path in options.plugin))
    points = points_of(scenario, settings, axes, options.seeds, options.backend, run_options)
    if description is None:
        description = {"title": f"Sweep of {points[0].scenario.name}"}
    with output_folder(options.out, description["title"].lower(), SWEEP) as folder, progress_bar("starting") as advance:

        def show(done: int, total: int) -> None:
            note = f"{done} of {total} runs done"
            advance(done, total, note)
            if not sys.stderr.isatty() and done * _LOG_LINES // total != (done - 1) * _LOG_LINES // total:
                print(note, file=sys.stderr, flush=True)

        kept = run_sweep(
            folder, points, description, options.backend, run_options, show, options.scheduler, options.jobs
        )
        from ..experiments.sweeps.report import report_sweep  # The runs need not wait for matplotlib to load.

        report = report_sweep(folder, options.figures)
    print_table(*report.table.printable)
    for caveat in report.caveats:
        print(caveat)
    if kept:
        print(f"Resumed: {kept} runs were done already.")
    print(f"Report: {folder / 'report.html'}")
    return status_of(report.verdicts)

"""`sweep` and `study`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..experiments.plugins import load_plugins
from ..experiments.results.folders import claim
from ..experiments.run_options import Options
from ..experiments.sweeps.grid import Axes, axes_of, points_of
from ..experiments.sweeps.runner import SWEEP, run_sweep
from .main import status_of
from .terminal import print_table, progress_bar


def _sweep(options: Namespace, scenario: str | Path, settings: Sequence[str], axes: Axes, about: dict[str, Any]) -> int:
    load_plugins(options.plugin)
    extras = Options(tuple(path.resolve() for path in options.plugin))
    points = points_of(scenario, settings, axes, options.seeds, options.backend, extras)
    about = {"title": f"Sweep of {points[0].scenario.name}"} | about
    with claim(options.out, about["title"].lower(), SWEEP) as folder, progress_bar("starting") as advance:

        def show(done: int, total: int) -> None:
            advance(done, total, note := f"{done} of {total} runs done")
            if not sys.stderr.isatty() and done * 20 // total != (done - 1) * 20 // total:  # a log gets no bar
                print(note, file=sys.stderr, flush=True)

        kept = run_sweep(folder, points, about, options.backend, extras, show, options.scheduler, options.jobs)
        from ..experiments.reports.sweep_report import report_sweep

        table, caveats, verdicts = report_sweep(folder, options.figures)
    print_table(*table.printable)
    print(*caveats, sep="\n", end="\n" * bool(caveats))
    if kept:
        print(f"Resumed: {kept} runs were done already.")
    print(f"Report: {folder / 'report.html'}")
    return status_of(verdicts)


def sweep(options: Namespace) -> int:
    return _sweep(options, options.scenario, options.set, axes_of(options.vary), {})


def _accuracy(options: Namespace) -> int:
    from ..experiments.studies.accuracy import ACCURACY, study_accuracy

    with claim(options.out, "study accuracy", ACCURACY) as folder, progress_bar("photographs") as advance:
        table = study_accuracy(folder, options.images, options.labels, options.figures, advance)
    print_table(*table.printable)
    print(f"Report: {folder / 'report.html'}")
    return 0


def study(options: Namespace) -> int:
    from ..experiments.studies.grids import CLINIC, STUDIES

    if options.name == "accuracy":
        if options.set:
            raise InputError("the study `accuracy` has no scenario for --set to change")
        return _accuracy(options)
    if options.labels:
        raise InputError("only the study `accuracy` takes --labels")
    chosen, images = STUDIES[options.name], [f"cameras.ward.images={options.images}"] * bool(options.images)
    changes = f" Changed by: {', '.join(options.set)}." * bool(options.set)
    about = {"title": f"Study: {options.name}", "question": chosen.question + changes, "plotted": chosen.plotted}
    return _sweep(options, CLINIC, [*chosen.settings, *images, *options.set], chosen.axes, about)

"""`opticnerve report` draws the report of stored results again, or compares runs with each other or with a baseline."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from ...common.errors import InputError
from ..options import add_figures, add_out
from ..startup import fast_imports
from ..status import NO_VERDICT, SUCCESS, status_of
from ..terminal import print_table

_CONCLUSIONS = {
    "pass": "No significant regression.",
    "fail": "A significant regression.",
    "inconclusive": "No verdict: what is listed as inconclusive could not be judged, and may need a longer run.",
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="one folder of stored results to draw again, or the folders of several runs to compare",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help="compare with the run in this folder, and exit with 1 on a regression, or with 3 if that is unsure",
    )
    add_out(parser, "a comparison")
    add_figures(parser)


def _redraw(folder: Path, formats: Sequence[str]) -> int:
    """Draw the report of a sweep, a validation or a run again."""
    with fast_imports():
        from ...experiments.reports.report import write_report
        from ...experiments.results.folders import VALIDATION
        from ...experiments.results.measurements import REAL_BACKEND
        from ...experiments.results.reader import read_summary
        from ...experiments.sweeps.report import report_sweep
        from ...experiments.sweeps.runner import SWEEP
        from ...experiments.validation import report_validation
        from ..summary import print_summary

    status = SUCCESS
    if (folder / SWEEP.main_file).exists():
        print_table(*report_sweep(folder, formats).table.printable)
    elif (folder / VALIDATION.main_file).exists():
        tables, _ = report_validation(folder, formats)
        for table in tables:
            print_table(*table.printable)
    else:
        write_report(folder, formats)
        summary = read_summary(folder)
        print_summary(summary)
        if summary["backend"] == REAL_BACKEND:  # Nobody may have seen the exit status of a standalone camera.
            status = status_of({summary["verdict"]})
    print(f"Report: {folder / 'report.html'}")
    return status


def _labels(folders: Sequence[Path]) -> dict[str, Path]:
    """Label each folder with as much of its path as tells it from the others."""
    common = os.path.commonpath([folder.resolve().parent for folder in folders])
    return {os.path.relpath(folder.resolve(), common): folder for folder in folders}


def _compare(options: Namespace) -> int:
    with fast_imports():
        from ...common.tables import write_csv
        from ...experiments.reports.comparison import comparison_table, write_comparison
        from ...experiments.reports.tables import Table
        from ...experiments.results.confidence import worst_of
        from ...experiments.results.folders import COMPARISON, output_folder
        from ...experiments.results.reader import read
        from ...experiments.results.regression import Finding, compare_with_baseline

    runs = {label: read(folder) for label, folder in _labels(options.folders).items()}
    findings: list[Finding] = []
    regressions = []
    if options.baseline:
        baseline = read(options.baseline)
        for label, results in runs.items():
            findings += compare_with_baseline(label, results, baseline)
        regressions.append(Table("Regressions from the baseline", Finding._fields, findings, numbers_from=4))
        runs = {"(baseline)": baseline} | runs
    comparison = comparison_table(runs)
    with output_folder(options.out, "comparison", COMPARISON) as folder:
        write_csv(folder / COMPARISON.main_file, comparison.header, comparison.rows)
        page = write_comparison(folder, "Comparison", runs, regressions, options.figures)
    for table in (comparison, *regressions):
        print_table(*table.printable)
    status = SUCCESS
    if options.baseline:
        if all(results.summary["fidelity"]["trustworthy"] for results in runs.values()):
            verdict = worst_of(finding.verdict for finding in findings)
            print(_CONCLUSIONS[verdict])
            status = status_of({verdict})
        else:
            print("No verdict: a run fell behind.")
            status = NO_VERDICT
    print(f"Report: {page}")
    return status


def run(options: Namespace) -> int:
    if len(options.folders) > 1 or options.baseline:
        return _compare(options)
    if options.out:
        raise InputError("--out is for a comparison; one run's report is drawn in its own folder")
    return _redraw(options.folders[0], options.figures)

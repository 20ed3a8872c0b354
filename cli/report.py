"""`report`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import InputError
from ..common.tables import write_csv
from ..experiments.folders import COMPARISON, VALIDATION, claim
from ..experiments.records import REAL
from ..experiments.reports import comparison
from ..experiments.reports.report import write_report
from ..experiments.reports.sweep_report import report_sweep
from ..experiments.reports.tables import Table
from ..experiments.stored import Results, read, read_summary
from ..experiments.sweep import SWEEP
from ..experiments.validation import report_validation
from .main import status_of
from .run import print_summary
from .terminal import print_table


def _redraw(folder: Path, formats: Sequence[str]) -> int:
    verdicts = []
    if (folder / SWEEP.marker).exists():
        print_table(*report_sweep(folder, formats)[0].printable)
    elif (folder / VALIDATION.marker).exists():
        print_table(*report_validation(folder, formats)[0].printable)
    else:
        write_report(folder, formats)
        print_summary(summary := read_summary(folder))
        verdicts = [summary["verdict"]] * (summary["backend"] == REAL)  # a standalone camera may have no one watching
    print(f"Report: {folder / 'report.html'}")
    return status_of(verdicts)


def _labelled(folders: Sequence[Path]) -> dict[str, Results]:
    """By as much of each path as tells them apart."""
    whole = [folder.resolve() for folder in folders]
    common = os.path.commonpath([folder.parent for folder in whole])
    return {os.path.relpath(path, common): read(folder) for path, folder in zip(whole, folders, strict=True)}


def report(options: Namespace) -> int:
    if len(options.folders) == 1 and not options.baseline:
        if options.out:
            raise InputError("--out is for a comparison; one run's report is drawn in its own folder")
        return _redraw(options.folders[0], options.figures)
    runs, tables, verdicts = _labelled(options.folders), [], {"pass"}
    if options.baseline:
        baseline = read(options.baseline)
        found = [one for label, run in runs.items() for one in comparison.regressions(label, run, baseline)]
        tables = [Table("Regressions from the baseline", comparison.Regression._fields, found, 3)]
        runs = {"(baseline)": baseline} | runs
        trusted = all(run.summary["fidelity"]["trustworthy"] for run in runs.values())
        verdicts = {"inconclusive" if not trusted else "fail" if found else "pass"}
    with claim(options.out, "comparison", COMPARISON) as folder:
        write_csv(folder / COMPARISON.marker, (table := comparison.table_of(runs)).titles, table.rows)
        page = comparison.write_comparison(folder, "Comparison", runs, tables, options.figures)
    for shown in (table, *tables):
        print_table(*shown.printable)
    if options.baseline:
        words = {
            "pass": "No significant regression.",
            "fail": "A significant regression.",
            "inconclusive": "No verdict: a run fell behind.",
        }
        print(words[min(verdicts)])
    print(f"Report: {page}")
    return status_of(verdicts)

"""`report`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import InputError
from ..common.tables import write_csv
from ..experiments.reports import comparison
from ..experiments.reports.report import write_report
from ..experiments.reports.sweep_report import report_sweep
from ..experiments.reports.tables import Table
from ..experiments.results.confidence import Verdict, worst_of
from ..experiments.results.folders import COMPARISON, VALIDATION, claim
from ..experiments.results.measurements import REAL
from ..experiments.results.reader import Results, read, read_summary
from ..experiments.results.regression import Finding, compare_with_baseline
from ..experiments.sweeps.runner import SWEEP
from ..experiments.validation import report_validation
from .main import status_of
from .run import print_summary
from .terminal import print_table

_CONCLUSIONS = {
    "pass": "No significant regression.",
    "fail": "A significant regression.",
    "inconclusive": "No verdict: what is listed as inconclusive could not be judged, and may need a longer run.",
}


def _redraw(folder: Path, formats: Sequence[str]) -> int:
    verdicts = []
    if (folder / SWEEP.marker).exists():
        print_table(*report_sweep(folder, formats)[0].printable)
    elif (folder / VALIDATION.marker).exists():
        for table in report_validation(folder, formats)[0]:
            print_table(*table.printable)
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
    runs = _labelled(options.folders)
    findings: list[Finding] = []
    tables = []
    if options.baseline:
        baseline = read(options.baseline)
        findings = [one for label, run in runs.items() for one in compare_with_baseline(label, run, baseline)]
        tables = [Table("Regressions from the baseline", Finding._fields, findings, 4)]
        runs = {"(baseline)": baseline} | runs
    with claim(options.out, "comparison", COMPARISON) as folder:
        write_csv(folder / COMPARISON.marker, (table := comparison.table_of(runs)).header, table.rows)
        page = comparison.write_comparison(folder, "Comparison", runs, tables, options.figures)
    for shown in (table, *tables):
        print_table(*shown.printable)
    verdict: Verdict = worst_of(finding.verdict for finding in findings)
    if options.baseline and not all(run.summary["fidelity"]["trustworthy"] for run in runs.values()):
        verdict = "inconclusive"
        print("No verdict: a run fell behind.")
    elif options.baseline:
        print(_CONCLUSIONS[verdict])
    print(f"Report: {page}")
    return status_of({verdict})

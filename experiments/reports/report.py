"""Draws `report.html` from stored results, and from nothing else."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ...screening.explanation import PAGES, TEMPLATES, render_eye
from ..results.reader import read
from .figures import plots_of, slice_colours
from .plotting import Plot, render
from .tables import Table

_PAGES = PAGES.overlay(loader=jinja2.FileSystemLoader([Path(__file__).parent, TEMPLATES]))


def _write(folder: Path, template: str, **values: Any) -> Path:
    path = folder / "report.html"
    path.write_text(_PAGES.get_template(template).render(values), encoding="utf-8")
    return path


def write_report(folder: Path, formats: Iterable[str] = ()) -> Path:
    """Write the report of the run in a folder, and return its path. Each plot is also saved in each of `formats`."""
    results = read(folder)
    example_path = folder / "example.json"
    example = json.loads(example_path.read_bytes()) if example_path.exists() else {}
    values = {
        **results.summary,
        "figures": render(plots_of(results), folder, formats),
        "colours": slice_colours(results.summary),
        "eye": render_eye(example) if example else "",
        "own_eye": "own" in example,
    }
    return _write(folder, "report.html", **values)


def write_findings(
    folder: Path,
    title: str,
    notes: Sequence[str],
    plots: Mapping[str, Plot],
    tables: Sequence[Table],
    formats: Iterable[str] = (),
) -> Path:
    """Write a report on several runs from its notes, plots and tables, and return its path."""
    figures = [(plots[name].title, svg) for name, svg in render(plots, folder, formats).items()]
    return _write(folder, "findings.html", title=title, notes=notes, figures=figures, tables=tables)

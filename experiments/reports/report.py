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
    (path := folder / "report.html").write_text(_PAGES.get_template(template).render(values), encoding="utf-8")
    return path


def write_report(folder: Path, formats: Iterable[str] = ()) -> Path:
    results, example = read(folder), folder / "example.json"
    eye = json.loads(example.read_bytes()) if example.exists() else {}
    figures = render(plots_of(results), folder, formats)
    extras = {
        "figures": figures,
        "colours": slice_colours(results.summary),
        "eye": eye and render_eye(eye),
        "own_eye": "own" in eye,
    }
    return _write(folder, "report.html", **results.summary | extras)


def write_findings(
    folder: Path,
    title: str,
    notes: Sequence[str],
    plots: Mapping[str, Plot],
    tables: Sequence[Table],
    formats: Iterable[str] = (),
) -> Path:
    """A report on several runs."""
    figures = [(plots[name].title, svg) for name, svg in render(plots, folder, formats).items()]
    return _write(folder, "findings.html", title=title, notes=notes, figures=figures, tables=tables)

"""Draws `report.html` from a folder of results, and from nothing else."""

import csv
import json
from collections import defaultdict
from pathlib import Path

import jinja2

from ..screening.explanation import TEMPLATES, render_eye
from . import figures


def write_report(folder: Path) -> Path:
    summary = {"timeline": [], "notes": []} | json.loads((folder / "summary.json").read_bytes())
    images = defaultdict(list)
    with (folder / "requests.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["status"] != "rejected":
                images[row["slice"]].append((float(row["captured_s"]), float(row["latency_ms"] or "inf")))
    example = folder / "example.json"
    eye = render_eye(json.loads(example.read_bytes())) if example.exists() else None
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").render(
        **summary, figures=figures.draw(summary, images), colours=figures.slice_colours(summary), eye=eye
    )
    (path := folder / "report.html").write_text(page, encoding="utf-8")
    return path

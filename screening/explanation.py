"""An assessment as a person reads it."""

import base64
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from ..cloud.models.features import picture_pixels
from ..proto import wire_pb2 as wire
from ..retina import files, photo
from ..retina.findings import jpeg, small_picture
from ..retina.graph import ATTRIBUTES, VesselGraph
from . import wording
from .contributions import chart

TEMPLATES = Path(__file__).parent
_MAGNIFIED = 6
PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined)


def embedded(rgb: photo.Array) -> str:
    return base64.b64encode(jpeg(rgb, 90)).decode()


def _redrawing(eye: photo.Eye, redrawing: wire.Redrawing) -> dict[str, Any]:
    before, after = picture_pixels(small_picture(eye)), picture_pixels(redrawing.picture)
    change = cv2.addWeighted(after, _MAGNIFIED, before, -_MAGNIFIED, 128)
    pictures = {"As photographed": before, "Redrawn": after, f"The change, {_MAGNIFIED} times stronger": change}
    return {
        "pictures": {title: embedded(rgb) for title, rgb in pictures.items()},
        "retina_risk": redrawing.retina_risk,
    }


def explain(photograph: bytes, submission: wire.Submission, answer: wire.Assessment) -> dict[str, Any]:
    """Plain data, which a run stores as JSON."""
    graph = VesselGraph.from_columns(answer.graph if answer.HasField("graph") else submission.findings.graph)
    scores = np.reshape(answer.scores, (len(graph), -1)).tolist()
    eye = photo.crop(files.decode(submission.photograph or photograph))
    patient = {name: float(f"{value:.6g}") for name, value in submission.patient.items()}
    return {
        "picture": embedded(eye.masked()),
        "patient": patient,
        "interval": [answer.risk_low, answer.risk_high] if answer.HasField("risk_low") else None,
        "baseline_risk": answer.baseline_risk if answer.HasField("baseline_risk") else None,
        "contributions": dict(sorted(answer.contributions.items())),
        **{name: getattr(answer, name) for name in ("risk", "category", "retina_risk", "retinal_age", "confidence")},
        "framingham": {"risk": answer.framingham, "model": answer.framingham_model}
        if answer.framingham_model
        else None,
        "counterfactuals": {one.change: one.retina_risk for one in answer.counterfactuals},
        "redrawing": _redrawing(eye, answer.redrawing) if answer.HasField("redrawing") else None,
        "biomarkers": dict(answer.biomarkers or submission.findings.biomarkers),
        "disc": graph.disc.tolist(),
        "segments": [
            {
                "path": graph.path[index].tolist(),
                "artery": bool(graph.artery[index] > 0.5),
                "measures": {name: round(float(getattr(graph, name)[index]), 3) for name in ATTRIBUTES},
                "scores": dict(zip(ATTRIBUTES, scores[index], strict=True)),
            }
            for index in range(len(graph))
        ],
    }


def render_eye(eye: dict[str, Any]) -> str:
    """A part of a page, from what `explain` gave in this version or an earlier one."""
    scored = (segment | {"score": sum(segment["scores"].values())} for segment in eye["segments"])
    ranked = sorted(scored, key=lambda segment: -segment["score"])
    bar_chart = None
    if eye.get("contributions"):
        bar_chart = chart(eye["baseline_risk"], eye["risk"], eye["contributions"], eye["patient"])
    return PAGES.get_template("eye.html").render(eye=eye, ranked=ranked, chart=bar_chart, wording=wording)


def render_page(title: str, eye: dict[str, Any] | None = None, reason: str = "") -> str:
    return PAGES.get_template("assessment.html").render(title=title, eye=eye and render_eye(eye), reason=reason)

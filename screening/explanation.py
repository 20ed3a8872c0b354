"""Builds and renders the page that explains a risk assessment."""

import base64
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from ..cloud.models.features import picture_pixels
from ..proto import wire_pb2 as wire
from ..retina import files, photo
from ..retina.findings import encode_jpeg, small_picture
from ..retina.graph import ATTRIBUTES, VesselGraph
from .contributions import chart
from .wording import EYE_TELLS_LITTLE, INTERVAL_MEANING, NO_RETINOPATHY, what_was_used

TEMPLATES = Path(__file__).parent
_DIFFERENCE_GAIN = 6
PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined)


def base64_jpeg(rgb: photo.Array) -> str:
    """Return RGB pixels as a base64-encoded JPEG, for a data URL."""
    return base64.b64encode(encode_jpeg(rgb, 90)).decode()


def _redrawing(eye: photo.Eye, redrawing: wire.Redrawing) -> dict[str, Any]:
    before = picture_pixels(small_picture(eye))
    after = picture_pixels(redrawing.picture)
    change = cv2.addWeighted(after, _DIFFERENCE_GAIN, before, -_DIFFERENCE_GAIN, 128)
    pictures = {"As photographed": before, "Redrawn": after, f"The change, {_DIFFERENCE_GAIN} times stronger": change}
    return {
        "pictures": {title: base64_jpeg(rgb) for title, rgb in pictures.items()},
        "retina_risk": redrawing.retina_risk,
    }


def explain(photograph: bytes, submission: wire.Submission, answer: wire.Assessment) -> dict[str, Any]:
    """Return what `render_eye` shows, as plain data that a run can store as JSON."""
    graph = VesselGraph.from_columns(answer.graph if answer.HasField("graph") else submission.findings.graph)
    scores = np.reshape(answer.scores, (len(graph), -1)).tolist()
    eye = photo.crop(files.decode(submission.photograph or photograph))
    patient = {name: float(f"{value:.6g}") for name, value in submission.patient.items()}
    framingham = None
    if answer.framingham_model:
        framingham = {"risk": answer.framingham, "model": answer.framingham_model}
    return {
        "picture": base64_jpeg(eye.masked()),
        "patient": patient,
        "interval": [answer.risk_low, answer.risk_high] if answer.HasField("risk_low") else None,
        "baseline_risk": answer.baseline_risk if answer.HasField("baseline_risk") else None,
        "contributions": dict(sorted(answer.contributions.items())),
        **{name: getattr(answer, name) for name in ("risk", "category", "retina_risk", "retinal_age", "confidence")},
        "framingham": framingham,
        "counterfactuals": {case.change: case.retina_risk for case in answer.counterfactuals},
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
    """Return an HTML fragment for what `explain` returned, in this version or an earlier one."""
    scored = (segment | {"score": sum(segment["scores"].values())} for segment in eye["segments"])
    ranked = sorted(scored, key=lambda segment: -segment["score"])
    bar_chart = None
    if eye.get("contributions"):
        bar_chart = chart(eye["baseline_risk"], eye["risk"], eye["contributions"], eye["patient"])
    return PAGES.get_template("eye.html").render(
        eye=eye,
        ranked=ranked,
        chart=bar_chart,
        wording={
            "inputs_used": what_was_used(eye["patient"]),
            "eye_tells_little": EYE_TELLS_LITTLE,
            "no_retinopathy": NO_RETINOPATHY,
            "interval_meaning": INTERVAL_MEANING,
        },
    )


def render_page(title: str, eye: dict[str, Any] | None = None, reason: str = "") -> str:
    """Return a whole page for what `explain` returned, or for the `reason` why there is no risk."""
    fragment = render_eye(eye) if eye else None
    return PAGES.get_template("assessment.html").render(title=title, eye=fragment, reason=reason)

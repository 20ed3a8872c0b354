"""Presents a retinopathy grade as a table row, and as the data of a page."""

from typing import Any

import cv2
import numpy as np

from ..cloud.models.grades import GRADES
from ..proto import wire_pb2 as wire
from ..retina import files, photo
from .batch import Row
from .explanation import base64_jpeg

_PROBABILITY_COLUMNS = tuple(f"p_{name}" for name in GRADES)
GRADING_COLUMNS = ("dr_grade", "dr_label", "referable", *_PROBABILITY_COLUMNS)
CAUSAL_COLUMNS = ("instability", "best_intervention", "best_change", "do_change", "octa_voxels")
_CAUSE_LABELS = {
    "hba1c": "HbA1c {:.3g}%",
    "diabetes_years": "{:.3g} years of diabetes",
    "sbp": "systolic pressure {:.3g} mmHg",
    "total_chol": "cholesterol {:.3g} mg/dL",
}
_OUTLINED_REGIONS = 3


def _describe_intervention(intervention: wire.Intervention) -> str:
    return " and ".join(_CAUSE_LABELS[cause].format(value) for cause, value in sorted(intervention.values.items()))


def grading_row(submission: wire.Submission, grading: wire.Grading) -> Row:
    """Return the values of GRADING_COLUMNS, and those of CAUSAL_COLUMNS that the grading has."""
    row: Row = {"dr_grade": grading.grade, "dr_label": GRADES[grading.grade], "referable": grading.referable}
    row |= zip(_PROBABILITY_COLUMNS, grading.probabilities, strict=True)
    if grading.HasField("instability"):
        row["instability"] = grading.instability
    if grading.feasible:
        row["best_intervention"] = _describe_intervention(grading.feasible[0])
        row["best_change"] = grading.feasible[0].change
    if grading.HasField("requested"):
        row["do_change"] = grading.requested.change
    if submission.octa:
        row["octa_voxels"] = len(submission.octa)
    return row


def _with_regions(rgb: photo.Array, lime: wire.Lime) -> photo.Array:
    """Return the picture with LIME's top regions outlined and numbered, and the rest dimmed."""
    decoded = np.asarray(cv2.imdecode(np.frombuffer(lime.regions, np.uint8), cv2.IMREAD_GRAYSCALE))
    regions = cv2.resize(decoded, rgb.shape[:2], interpolation=cv2.INTER_NEAREST)
    weights = np.array(lime.weights)
    top = [region for region in np.argsort(-weights)[:_OUTLINED_REGIONS] if weights[region] > 0]
    drawn = np.where(np.isin(regions - 1, top)[..., None], rgb, rgb // 2)
    for rank, region in enumerate(top, 1):
        outlines, _ = cv2.findContours((regions == region + 1).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(drawn, outlines, -1, (255, 225, 77), 2, cv2.LINE_AA)
        x, y = max(outlines, key=len)[:, 0].mean(axis=0).astype(int)
        cv2.putText(drawn, str(rank), (x - 6, y + 6), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2, cv2.LINE_AA)
    return drawn


def _with_attention(rgb: photo.Array, attention: photo.Array) -> photo.Array:
    """Return the picture dimmed where the network's attention is low."""
    grid = attention.reshape(round(np.sqrt(len(attention))), -1) / attention.max()
    lit: photo.Array = rgb * (0.35 + 0.65 * np.sqrt(photo.resize(grid, *rgb.shape[:2])))[..., None]
    return lit.astype(np.uint8)


def explain_grade(photograph: bytes, submission: wire.Submission, grading: wire.Grading) -> dict[str, Any]:
    """Return the variables of the template `grade.html`."""
    rgb = photo.crop(files.decode(submission.photograph or photograph)).masked()
    pictures = {"As photographed": rgb}
    if grading.HasField("lime"):
        pictures["LIME: the regions that most support this grade"] = _with_regions(rgb, grading.lime)
    if grading.attention:
        pictures["Where the pillars attended"] = _with_attention(rgb, np.array(grading.attention))
    interventions = list(grading.feasible)
    if grading.HasField("requested"):
        interventions.append(grading.requested)
    effects = []
    for effect in grading.effects:
        label = _CAUSE_LABELS[effect.cause]
        effects.append((label.format(submission.patient[effect.cause]), label.format(effect.usual), effect))
    return {
        "grading": grading,
        "names": GRADES,
        "pictures": {title: base64_jpeg(picture) for title, picture in pictures.items()},
        "weights": [weight for weight in sorted(grading.lime.weights, reverse=True)[:_OUTLINED_REGIONS] if weight > 0],
        "effects": effects,
        "interventions": [(_describe_intervention(intervention), intervention) for intervention in interventions],
        "octa": bool(submission.octa),
    }

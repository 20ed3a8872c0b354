"""A retinopathy grade as a person reads it, and as a row."""

from typing import Any

import cv2
import numpy as np

from ..cloud.models.grades import GRADES
from ..proto import wire_pb2 as wire
from ..retina import files, photo
from .batch import Row
from .explanation import embedded

_CHANCES = tuple(f"p_{name}" for name in GRADES)
COLUMNS = ("dr_grade", "dr_label", "referable", *_CHANCES)
CAUSAL_COLUMNS = ("instability", "best_intervention", "best_change", "do_change", "octa_voxels")
_CAUSES = {
    "hba1c": "HbA1c {:.3g}%",
    "diabetes_years": "{:.3g} years of diabetes",
    "sbp": "systolic pressure {:.3g} mmHg",
    "total_chol": "cholesterol {:.3g} mg/dL",
}
_OUTLINED = 3


def _words(intervention: wire.Intervention) -> str:
    return " and ".join(_CAUSES[cause].format(value) for cause, value in sorted(intervention.values.items()))


def grading_row(submission: wire.Submission, grading: wire.Grading) -> Row:
    row: Row = {"dr_grade": grading.grade, "dr_label": GRADES[grading.grade], "referable": grading.referable}
    row |= zip(_CHANCES, grading.probabilities, strict=True)
    if grading.HasField("instability"):
        row["instability"] = grading.instability
    if grading.feasible:
        row |= {"best_intervention": _words(grading.feasible[0]), "best_change": grading.feasible[0].change}
    if grading.HasField("requested"):
        row["do_change"] = grading.requested.change
    return row | ({"octa_voxels": len(submission.octa)} if submission.octa else {})


def _with_regions(rgb: photo.Array, lime: wire.Lime) -> photo.Array:
    decoded = np.asarray(cv2.imdecode(np.frombuffer(lime.regions, np.uint8), cv2.IMREAD_GRAYSCALE))
    regions, weights = cv2.resize(decoded, rgb.shape[:2], interpolation=cv2.INTER_NEAREST), np.array(lime.weights)
    top = [region for region in np.argsort(-weights)[:_OUTLINED] if weights[region] > 0]
    drawn = np.where(np.isin(regions - 1, top)[..., None], rgb, rgb // 2)
    for rank, region in enumerate(top, 1):
        outlines, _ = cv2.findContours((regions == region + 1).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(drawn, outlines, -1, (255, 225, 77), 2, cv2.LINE_AA)
        x, y = max(outlines, key=len)[:, 0].mean(axis=0).astype(int)
        cv2.putText(drawn, str(rank), (x - 6, y + 6), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2, cv2.LINE_AA)
    return drawn


def _with_attention(rgb: photo.Array, attention: photo.Array) -> photo.Array:
    grid = attention.reshape(round(np.sqrt(len(attention))), -1) / attention.max()
    lit: photo.Array = rgb * (0.35 + 0.65 * np.sqrt(photo.resize(grid, *rgb.shape[:2])))[..., None]
    return lit.astype(np.uint8)


def explain_grade(photograph: bytes, submission: wire.Submission, grading: wire.Grading) -> dict[str, Any]:
    rgb = photo.crop(files.decode(submission.photograph or photograph)).masked()
    pictures = {"As photographed": rgb}
    if grading.HasField("lime"):
        pictures["LIME: the regions that most support this grade"] = _with_regions(rgb, grading.lime)
    if grading.attention:
        pictures["Where the pillars attended"] = _with_attention(rgb, np.array(grading.attention))
    interventions = [*grading.feasible, *[grading.requested] * grading.HasField("requested")]
    return {
        "grading": grading,
        "names": GRADES,
        "pictures": {title: embedded(one) for title, one in pictures.items()},
        "weights": [weight for weight in sorted(grading.lime.weights, reverse=True)[:_OUTLINED] if weight > 0],
        "effects": [
            (*(_CAUSES[one.cause].format(value) for value in (submission.patient[one.cause], one.usual)), one)
            for one in grading.effects
        ],
        "interventions": [(_words(one), one) for one in interventions],
        "octa": bool(submission.octa),
    }

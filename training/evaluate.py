"""Scores of the ONNX models as they are served."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from ..cloud.models.framingham import framingham
from ..cloud.models.risk import RiskModel
from ..retina import photo
from ..retina.photo import Array
from ..retina.segmenter import LAYERS, THRESHOLD, Segmenter
from .cohort import Case, cohort
from .datasets import photographs

_HIGH_RISK = 0.2
_SEGMENTER_SETS = ("drive", "stare", "chase_db1", "hrf", "idrid_disc")


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    interval: tuple[float, float]  # 95%, by resampling patients
    images: int


def _score(name: str, rows: Array, patients: list[str], measure: Callable[[Array], float]) -> Score:
    random = np.random.default_rng(0)
    groups = [np.flatnonzero(np.array(patients) == patient) for patient in sorted(set(patients))]
    draws = (random.integers(len(groups), size=len(groups)) for _ in range(500))
    low, high = np.percentile([measure(rows[np.concatenate([groups[i] for i in draw])]) for draw in draws], [2.5, 97.5])
    return Score(name, float(measure(rows)), (float(low), float(high)), len(rows))


def segmenter_scores(data: Path, name: str, segmenter: Segmenter, split: str = "test") -> Iterator[Score]:
    """Mean Dice for each layer that the set labels, at the labels' own size."""
    sources = photographs(data, name, split)
    dice: dict[str, list[float]] = {}
    for source in sources:
        eye = photo.crop(photo.decode(source.read()))
        planes = segmenter(eye)
        for layer, (truth, known) in source.labels().items():
            found = (photo.paste(planes[LAYERS.index(layer)], eye.box, truth.shape) > THRESHOLD) & known
            dice.setdefault(layer, []).append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    patients = [source.row["patient"] for source in sources]
    for layer, values in dice.items():
        yield _score(f"{name} {layer} Dice", np.array(values), patients, lambda rows: float(rows.mean()))


def risk_scores(cases: list[Case], model: RiskModel) -> Iterator[Score]:
    """Against Framingham for one match an eye. The control gives every patient someone else's eye."""
    cases = [case for case in cases if case.matches]
    patients = [case.patient for case in cases]
    truth = [framingham(case.matches[0]) for case in cases]
    own = [model(case.findings, case.matches[0]) for case in cases]
    others = np.random.default_rng(0).permutation(len(cases))
    swapped = [model(cases[other].findings, case.matches[0]) for case, other in zip(cases, others, strict=True)]
    for name, predicted in {
        "risk": [answer.risk for answer in own],
        "risk, shuffled eyes": [answer.risk for answer in swapped],
        "retina risk": [answer.retina_risk for answer in own],
        "retina risk, shuffled eyes": [answer.retina_risk for answer in swapped],
    }.items():
        rows = np.array([truth, predicted]).T
        yield _score(f"{name}: MAE", rows, patients, lambda rows: float(abs(rows[:, 0] - rows[:, 1]).mean()))
        yield _score(f"{name}: AUC", rows, patients, lambda rows: roc_auc_score(rows[:, 0] >= _HIGH_RISK, rows[:, 1]))


def scores(model: str, data: Path, weights: Path | None) -> Iterator[Score]:
    if model == "risk":
        yield from risk_scores(cohort(data, "test", Segmenter()), RiskModel(weights))
    else:
        segmenter = Segmenter(weights)
        for name in _SEGMENTER_SETS:
            yield from segmenter_scores(data, name, segmenter)

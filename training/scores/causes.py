"""Evaluates CAPT-DR's causal layer: its effects, their stability, and whether fitting recovers known effects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from ...cloud.catalogue import SHIPPED
from ...cloud.graders import CaptDrGrader
from ...cloud.models.causal import REFERENCE_VALUES, CausalLayer
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..causes import EDGES, fit, people, simulate
from .score import Score, score

INCREMENTS = {
    "hba1c": 1,
    "diabetes_years": 10,
    "sbp": 10,
    "total_chol": 40,
}  # each effect is reported for this increase
PLANTED = CausalLayer(
    {"hba1c": 0.1, "diabetes_years": 0.015, "sbp": 0.008, "total_chol": 0.002},
    {"hba1c": 0.4, "diabetes_years": 0.06, "sbp": 0.012, "total_chol": 0.005, "instability": 1.2},
)
_KINDS = ("direct", "indirect", "total")


def _slopes(layer: CausalLayer) -> Array:
    """Return the effects on the log odds, with a row for each cause and a column for each of _KINDS."""
    return np.array(
        [
            [step * layer.on_retinopathy[cause], step * layer.mediated(cause), step * layer.total(cause)]
            for cause, step in INCREMENTS.items()
        ]
    )


def recovery_errors(count: int, seed: int) -> Array:
    """Return the fit's relative errors by cause and kind, for a patient one increment above every reference value."""
    patient = {cause: REFERENCE_VALUES[cause] + step for cause, step in INCREMENTS.items()}
    layers = fit(simulate(count, PLANTED, seed)), PLANTED
    recovered, true = (np.array([effect[2:] for effect in layer.effects(patient, 0.3)]) for layer in layers)
    errors: Array = abs(recovered / true - 1)
    return errors


def _score_with_range(name: str, value: float, others: Array, count: int) -> Score:
    low, high = np.percentile(others, [2.5, 97.5])
    return Score(name, float(value), (float(low), float(high)), count)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the scores of a CAPT-DR file's causal layer."""
    layer = CaptDrGrader((weights or SHIPPED["capt-dr"]).read_bytes(), Segmenter()).causal
    fitted = people(data, "train")
    rng = np.random.default_rng(0)
    count = len(fitted["age"])
    samples = rng.integers(count, size=(200, count))
    resampled = np.array(
        [_slopes(fit({name: column[sample] for name, column in fitted.items()})) for sample in samples]
    )
    for row, (cause, step) in enumerate(INCREMENTS.items()):
        for column, kind in enumerate(_KINDS):
            name = f"{cause} +{step}: {kind} effect on the log odds"
            yield _score_with_range(name, _slopes(layer)[row, column], resampled[:, row, column], count)
        others = np.array([_slopes(fit(fitted, [edge]))[row, 2] for edge in EDGES if edge[0] != cause])
        yield Score(
            f"{cause} +{step}: total, from least to most with another edge cut",
            _slopes(layer)[row, 2],
            (others.min(), others.max()),
            count,
        )
    tested = people(data, "test")
    logits = np.sum([layer.total(cause) * tested[cause] for cause in REFERENCE_VALUES], axis=0)
    names = list(map(str, range(len(logits))))
    yield score(
        "AUROC of the four causes, in held-out people", names, tested["retinopathy"], logits, metric=roc_auc_score
    )
    for count in (5000, 50_000):
        worst = np.array([recovery_errors(count, seed).max() for seed in range(20)])
        yield _score_with_range(
            "worst of 12 relative errors, on simulated people", float(np.median(worst)), worst, count
        )

"""CAPT-DR's causal layer: its effects, how stable they are, and whether its fitting recovers known ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from ...cloud.catalogue import SHIPPED
from ...cloud.graders import CaptDrGrader
from ...cloud.models.causal import USUAL, CausalLayer
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..causes import EDGES, fit, people, simulate
from .score import Score, score

STEPS = {"hba1c": 1, "diabetes_years": 10, "sbp": 10, "total_chol": 40}  # in which each effect is given
PLANTED = CausalLayer(
    {"hba1c": 0.1, "diabetes_years": 0.015, "sbp": 0.008, "total_chol": 0.002},
    {"hba1c": 0.4, "diabetes_years": 0.06, "sbp": 0.012, "total_chol": 0.005, "instability": 1.2},
)
_KINDS = ("direct", "indirect", "total")


def _slopes(layer: CausalLayer) -> Array:
    return np.array(
        [[step * layer.on_retinopathy[c], step * layer.mediated(c), step * layer.total(c)] for c, step in STEPS.items()]
    )


def recovery_errors(count: int, seed: int) -> Array:
    """Relative, by cause and kind, for a patient one step above the usual in everything."""
    patient = {cause: USUAL[cause] + step for cause, step in STEPS.items()}
    layers = fit(simulate(count, PLANTED, seed)), PLANTED
    found, true = (np.array([effect[2:] for effect in layer.effects(patient, 0.3)]) for layer in layers)
    errors: Array = abs(found / true - 1)
    return errors


def _spread(name: str, value: float, others: Array, count: int) -> Score:
    low, high = np.percentile(others, [2.5, 97.5])
    return Score(name, float(value), (float(low), float(high)), count)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    layer = CaptDrGrader((weights or SHIPPED["capt-dr"]).read_bytes(), Segmenter()).causal
    fitted, random = people(data, "train"), np.random.default_rng(0)
    draws = random.integers(count := len(fitted["age"]), size=(200, count))
    resampled = np.array([_slopes(fit({name: column[draw] for name, column in fitted.items()})) for draw in draws])
    for row, (cause, step) in enumerate(STEPS.items()):
        for column, kind in enumerate(_KINDS):
            name = f"{cause} +{step}: {kind} effect on the log odds"
            yield _spread(name, _slopes(layer)[row, column], resampled[:, row, column], count)
        others = np.array([_slopes(fit(fitted, [edge]))[row, 2] for edge in EDGES if edge[0] != cause])
        yield Score(
            f"{cause} +{step}: total, from least to most with another edge cut",
            _slopes(layer)[row, 2],
            (others.min(), others.max()),
            count,
        )
    tested = people(data, "test")
    logits = np.sum([layer.total(cause) * tested[cause] for cause in USUAL], axis=0)
    names = list(map(str, range(len(logits))))
    yield score(
        "AUROC of the four causes, in held-out people", names, tested["retinopathy"], logits, measure=roc_auc_score
    )
    for count in (5000, 50_000):
        worst = np.array([recovery_errors(count, seed).max() for seed in range(20)])
        yield _spread("worst of 12 relative errors, on simulated people", float(np.median(worst)), worst, count)

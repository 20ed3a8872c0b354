"""Evaluates ReCVD-LDM: how far artefacts move the retina risk, and what each of its latents holds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifier, RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale

from ...cloud.models import WEIGHTS
from ...cloud.models.network import RiskNetwork
from ...cloud.models.risk import RiskModel, network_inputs
from ...retina.segmenter import Segmenter
from ..artefacts import ARTEFACTS
from ..cohort import Case, cases
from .score import Score, mean_absolute_error, score


def drift_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield the drift under each artefact, and relative to the spread between eyes, since a constant has none."""
    rows = []
    for case in cohort:
        clean = model(case.subject()).retina_risk
        rows += [(case.patient, name, clean, model(case.subject(artefact=name)).retina_risk) for name in case.degraded]
    for name in (*ARTEFACTS, "all artefacts"):
        patients, _, clean_risks, risks = zip(*(row for row in rows if name in (row[1], "all artefacts")), strict=True)
        yield score(f"drift: {name}", patients, clean_risks, risks, metric=mean_absolute_error)
    yield score(
        "drift over the spread between eyes",
        patients,
        clean_risks,
        risks,
        metric=lambda a, b: abs(a - b).mean() / a.std(),
    )


def probe_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield the scores of linear probes on each latent, cross-validated by patient."""
    views = [(case, name) for case in cohort for name in (None, *case.degraded)]
    outputs = (model.runtime(network_inputs([case.subject(artefact=name)])) for case, name in views)
    latents = np.concatenate([output[RiskNetwork.OUTPUTS.index("latents")] for output in outputs])
    patients = [case.patient for case, _ in views]
    ages = [case.age for case, _ in views]
    kinds = np.array([name or "clean" for _, name in views])
    for index, name in enumerate(("anatomy", "confounders")):
        latent = scale(latents[:, index].astype(float))
        folds = {"groups": patients, "cv": GroupKFold(4)}
        predicted = cross_val_predict(RidgeClassifier(), latent, kinds, **folds)
        yield score(f"artefact read from {name}: accuracy", patients, predicted == kinds)
        years = cross_val_predict(RidgeCV([1e3, 3e3, 1e4]), latent, ages, **folds)
        yield score(f"age read from {name}: MAE", patients, ages, years, metric=mean_absolute_error)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the drift and probe scores of a risk model."""
    cohort = list(cases(data, "test", Segmenter(), artefacts=len(ARTEFACTS)))
    model = RiskModel(weights=weights or WEIGHTS)
    yield from drift_scores(cohort, model)
    yield from probe_scores(cohort, model)

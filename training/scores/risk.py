"""Evaluates the risk and the retinal age, keeping real eyes, planted effects and the null control apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...cloud.models import WEIGHTS
from ...cloud.models.features import MEAN_AGE
from ...cloud.models.framingham import HIGH_RISK, framingham
from ...cloud.models.risk import RiskModel
from ...retina.biomarkers import BIOMARKERS
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..cohort import Case, cases
from .intervals import interval_scores
from .score import Score, mean_absolute_error, score


def auc(positive: Array, predicted: Array) -> float:
    """Return the area under the ROC curve. It is computed from ranks, which is quick enough to bootstrap."""
    positives = (positive > 0).sum()
    negatives = (positive == 0).sum()
    if not (positives and negatives):
        return np.nan
    rank_sum = rankdata(predicted)[positive > 0].sum()
    return float((rank_sum - positives * (positives + 1) / 2) / (positives * negatives))


def _truths(cohort: Sequence[Case]) -> Array:
    return np.array([[framingham(match.values) for match in case.matches] for case in cohort])


def _against_framingham(name: str, cohort: Sequence[Case], truth: Array, predicted: Sequence[float]) -> Iterator[Score]:
    """Yield the MAE and the AUC. `truth` has a column for each match that the prediction is compared with."""

    def high_risk_auc(truth: Array, predicted: Array) -> float:
        return auc(truth.ravel() >= HIGH_RISK, predicted.ravel())

    patients = [case.patient for case in cohort]
    repeated = np.broadcast_to(np.array(predicted)[:, None], truth.shape)
    yield score(f"{name}: MAE", patients, truth, repeated, metric=mean_absolute_error)
    yield score(f"{name}: AUC", patients, truth, repeated, metric=high_risk_auc)


def risk_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield the errors of the fused risk against one match an eye, and of the retina risk against all matches."""
    estimates = [model(case.subject(case.matches[0].values if case.matches else None)) for case in cohort]
    patients = [case.patient for case in cohort]
    ages = [case.age for case in cohort]
    yield score(
        "retinal age: MAE", patients, ages, [estimate.retinal_age for estimate in estimates], metric=mean_absolute_error
    )
    yield score("guessing the mean age: MAE", patients, ages, [MEAN_AGE] * len(ages), metric=mean_absolute_error)
    estimates = [estimate for estimate, case in zip(estimates, cohort, strict=True) if case.matches]
    cohort = [case for case in cohort if case.matches]
    rng = np.random.default_rng(0)
    truths = _truths(cohort)
    shuffled = (cohort[index] for index in rng.permutation(len(cohort)))
    swapped = [model(other.subject(case.matches[0].values)) for case, other in zip(cohort, shuffled, strict=True)]
    planted = [
        model(replace(case.subject(), graph=case.matches[0].plant(case.findings.graph, rng)[0])) for case in cohort
    ]
    for name, truth, predicted in (
        ("risk", truths[:, :1], [estimate.risk for estimate in estimates]),
        ("risk, shuffled eyes", truths[:, :1], [estimate.risk for estimate in swapped]),
        ("retina risk", truths, [estimate.retina_risk for estimate in estimates]),
        ("retina risk, shuffled eyes", truths, [estimate.retina_risk for estimate in swapped]),
        ("retina risk, one match", truths[:, :1], [estimate.retina_risk for estimate in estimates]),
        ("retina risk, one match, planted", truths[:, :1], [estimate.retina_risk for estimate in planted]),
    ):
        yield from _against_framingham(name, cohort, truth, predicted)


def biomarker_baseline(fitting: Sequence[Case], cohort: Sequence[Case]) -> Iterator[Score]:
    """Yield the scores of a ridge regression on the biomarkers alone, which is fitted to `fitting`."""

    def measures(group: Sequence[Case]) -> list[list[float]]:
        return [[case.findings.biomarkers.get(name, np.nan) for name in BIOMARKERS] for case in group]

    fitting = [case for case in fitting if case.matches]
    cohort = [case for case in cohort if case.matches]
    linear = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(0, 4, 9)))
    linear.fit(measures(fitting), _truths(fitting).mean(axis=1))
    yield from _against_framingham("linear on biomarkers", cohort, _truths(cohort), linear.predict(measures(cohort)))


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the accuracy and interval scores of a risk model, and a linear baseline's."""
    segmenter = Segmenter()
    cohort = list(cases(data, "test", segmenter))
    model = RiskModel(weights=weights or WEIGHTS)
    yield from risk_scores(cohort, model)
    yield from interval_scores(cohort, model)
    yield from biomarker_baseline(list(cases(data, "val", segmenter)), cohort)

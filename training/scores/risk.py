"""Risk and retinal age, with real eyes, planted effects and the null control kept apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...cloud.models.features import MEAN_AGE
from ...cloud.models.framingham import HIGH_RISK, framingham
from ...cloud.models.risk import RiskModel
from ...cloud.models.runtime import WEIGHTS
from ...retina.biomarkers import BIOMARKERS
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..cohort import Case, cases
from .intervals import interval_scores
from .score import Score, mean_absolute_error, score


def auc(positive: Array, predicted: Array) -> float:
    """By ranks, which is quick enough to resample."""
    hits, misses = (positive > 0).sum(), (positive == 0).sum()
    return (
        (rankdata(predicted)[positive > 0].sum() - hits * (hits + 1) / 2) / (hits * misses) if hits * misses else np.nan
    )


def _truths(cohort: Sequence[Case]) -> Array:
    return np.array([[framingham(match.values) for match in case.matches] for case in cohort])


def _against_framingham(name: str, cohort: Sequence[Case], truth: Array, predicted: Sequence[float]) -> Iterator[Score]:
    """`truth` has a column for each match that the prediction is held against."""

    def high_risk_auc(truth: Array, predicted: Array) -> float:
        return auc(truth.ravel() >= HIGH_RISK, predicted.ravel())

    patients, spread = [case.patient for case in cohort], np.broadcast_to(np.array(predicted)[:, None], truth.shape)
    yield score(f"{name}: MAE", patients, truth, spread, measure=mean_absolute_error)
    yield score(f"{name}: AUC", patients, truth, spread, measure=high_risk_auc)


def risk_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """The fused risk is held against one match an eye, and the retina risk against all, which is steadier."""
    own = [model(case.subject(case.matches[0].values if case.matches else None)) for case in cohort]
    patients, ages = [case.patient for case in cohort], [case.age for case in cohort]
    yield score("retinal age: MAE", patients, ages, [one.retinal_age for one in own], measure=mean_absolute_error)
    yield score("guessing the mean age: MAE", patients, ages, [MEAN_AGE] * len(ages), measure=mean_absolute_error)
    own = [answer for answer, case in zip(own, cohort, strict=True) if case.matches]
    cohort = [case for case in cohort if case.matches]
    random, truths = np.random.default_rng(0), _truths(cohort)
    strangers = (cohort[index] for index in random.permutation(len(cohort)))
    swapped = [model(other.subject(case.matches[0].values)) for case, other in zip(cohort, strangers, strict=True)]
    planted = [
        model(replace(case.subject(), graph=case.matches[0].plant(case.findings.graph, random)[0])) for case in cohort
    ]
    for name, truth, predicted in (
        ("risk", truths[:, :1], [answer.risk for answer in own]),
        ("risk, shuffled eyes", truths[:, :1], [answer.risk for answer in swapped]),
        ("retina risk", truths, [answer.retina_risk for answer in own]),
        ("retina risk, shuffled eyes", truths, [answer.retina_risk for answer in swapped]),
        ("retina risk, one match", truths[:, :1], [answer.retina_risk for answer in own]),
        ("retina risk, one match, planted", truths[:, :1], [answer.retina_risk for answer in planted]),
    ):
        yield from _against_framingham(name, cohort, truth, predicted)


def biomarker_baseline(fitting: Sequence[Case], cohort: Sequence[Case]) -> Iterator[Score]:
    def measures(some: Sequence[Case]) -> list[list[float]]:
        return [[case.findings.biomarkers.get(name, np.nan) for name in BIOMARKERS] for case in some]

    fitting, cohort = ([case for case in some if case.matches] for some in (fitting, cohort))
    linear = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(0, 4, 9)))
    linear.fit(measures(fitting), _truths(fitting).mean(axis=1))
    yield from _against_framingham("linear on biomarkers", cohort, _truths(cohort), linear.predict(measures(cohort)))


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    segmenter = Segmenter()
    cohort = list(cases(data, "test", segmenter))
    model = RiskModel(weights=weights or WEIGHTS)
    yield from risk_scores(cohort, model)
    yield from interval_scores(cohort, model)
    yield from biomarker_baseline(list(cases(data, "val", segmenter)), cohort)

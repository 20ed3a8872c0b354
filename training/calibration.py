"""Fits a trained risk network's average eye and its prediction intervals to the validation split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import Ridge

from ..cloud.models.coalitions import eye_term
from ..cloud.models.cpu import CpuRuntime
from ..cloud.models.features import CLINICAL, coalition_vectors
from ..cloud.models.framingham import framingham
from ..cloud.models.interval import COVERAGE, METADATA_KEY, Calibration, cloglog
from ..cloud.models.network import RiskNetwork
from ..cloud.models.risk import network_inputs
from ..cloud.models.runtime import Runtime
from ..retina.photo import Array
from . import export
from .cohort import Case
from .risk import as_tensors

_COALITIONS_PER_EYE = 256
_TAIL_FRACTION = 0.005  # the share of risks at each end that is too small to calibrate on
_MIN_ERROR = 1e-4  # keeps the logarithm of an error finite
_MIN_VARIANCE = 0.01  # keeps a slope near zero where the risks hardly differ


class PatternRisks(NamedTuple):
    """True and predicted risks, with a row for each pair of an eye and a matched participant with no missing value."""

    patients: list[str]  # whose eye it is
    truth: Array
    predicted: Array  # a column for each pattern of missing values
    eyes: int


def _complete_matches(case: Case) -> list[dict[str, float]]:
    return [match.values for match in case.matches if len(match.values) == len(CLINICAL)]


def pattern_risks(cohort: Sequence[Case], runtime: Runtime) -> PatternRisks:
    """Predict the risk of each complete match under every pattern of missing values."""
    patients = []
    values = []
    predicted = []
    for case in cohort:
        matches = _complete_matches(case)
        if not matches:
            continue
        inputs = network_inputs([case.subject()])
        inputs["coalitions"] = np.concatenate([coalition_vectors(match) for match in matches])[None]
        _, with_own_eye = runtime(inputs)[-1][0]
        patients += [case.patient] * len(matches)
        values += matches
        predicted.append(with_own_eye.reshape(len(matches), -1))
    truth = np.array([framingham(patient) for patient in values])
    return PatternRisks(patients, truth, np.concatenate(predicted), len(predicted))


@torch.no_grad()
def fit_average_eye(network: RiskNetwork, cohort: Sequence[Case]) -> None:
    """Fit the average eye's term. Eyes are paired with unrelated values, so that it says nothing of the patient."""
    rng = np.random.default_rng(0)
    people = [match for case in cohort for match in _complete_matches(case)]
    embedded = []
    terms = []
    for case in cohort:
        subject = case.subject()
        unrelated = [coalition_vectors(people[index]) for index in rng.integers(len(people), size=8)]
        clinical = torch.from_numpy(rng.choice(np.concatenate(unrelated), _COALITIONS_PER_EYE))[None]
        clinical[0, 0] = 0  # the baseline has no values, which a random sample would seldom give
        embedding = network.backbone(torch.from_numpy(subject.pixels[None]).float())
        eye = network.head(embedding, *as_tensors([subject.graph]), clinical[:, :1]).eye
        patient = network.head.marge.clinical(clinical)
        embedded.append(patient[0])
        terms.append(eye_term(network.head, eye, patient)[0])
    fitted = Ridge().fit(torch.cat(embedded).double().numpy(), torch.cat(terms).double().numpy())
    network.coalition_risks.average_eye.weight.copy_(torch.from_numpy(fitted.coef_))
    network.coalition_risks.average_eye.bias.copy_(torch.from_numpy(fitted.intercept_))


def fit_intervals(truth: Array, predicted: Array) -> Calibration:
    """Fit conformal intervals. Errors vary with the risk, so each is divided by its trend before the quantile."""
    scaled = cloglog(predicted.astype(np.float64))
    errors = abs(cloglog(truth)[:, None] - scaled)
    lowest, highest = np.quantile(truth, [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    level = scaled.clip(cloglog(lowest), cloglog(highest))
    centred = level - level.mean(axis=0)
    slopes = (centred * np.log(errors + _MIN_ERROR)).mean(axis=0) / (centred.var(axis=0) + _MIN_VARIANCE)
    half_widths = np.quantile(errors / np.exp(slopes * level), COVERAGE, axis=0)
    return Calibration(half_widths.round(5).tolist(), slopes.round(4).tolist(), lowest, highest, fingerprint=[])


def export_calibrated(network: RiskNetwork, validation: Sequence[Case], path: Path) -> None:
    """Export the network with its calibration, which is fitted to the exported file since that is what is served."""
    fit_average_eye(network.eval(), validation)
    examples = [case.subject({"age": case.age, "male": 0}) for case in validation[:2]]
    export.export_risk(network, examples, path)
    runtime = CpuRuntime(path)
    risks = pattern_risks(validation, runtime)
    calibration = replace(fit_intervals(risks.truth, risks.predicted), fingerprint=runtime.fingerprint())
    export.set_metadata(path, **{METADATA_KEY: calibration.to_json()})

"""The shipped cardiovascular-risk model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...retina.graph import VesselGraph
from ...retina.photo import Array
from . import WEIGHTS
from .cpu import CpuRuntime
from .features import COUNTERFACTUALS, clinical_vector, coalition_inputs, given_fields, graph_inputs, salient_mask
from .runtime import Runtime
from .shapley import EYE, shapley_values


@dataclass(frozen=True)
class Subject:
    """One eye and its patient, as the risk model reads them."""

    pixels: Array  # from `features.picture_pixels`
    graph: VesselGraph
    patient: Mapping[str, float]


@dataclass(frozen=True)
class Estimate:
    """The risk model's outputs for one subject."""

    risk: float
    retina_risk: float  # from the eye alone
    retinal_age: float
    confidence: float  # that the vessel graph is anatomically sound
    scores: Array  # a row for each segment and a column for each attribute; all add up to 1
    counterfactuals: dict[str, float]  # the retina risk after each of COUNTERFACTUALS, lowest first
    interval: tuple[float, float] | None  # 90%, if the model was calibrated and the patient's age is in its range
    baseline_risk: float | None  # with an average eye and no values; a model that 0.5.0 trained cannot say
    contributions: dict[str, float]  # the Shapley values that lead from there to `risk`


def generator_path(weights: Path) -> Path:
    """Return the path of the SCCIM generator that belongs to these risk weights."""
    return weights.with_suffix(".sccim.onnx")


def network_inputs(subjects: Sequence[Subject]) -> dict[str, Array]:
    """Return the network's inputs, by name, for a batch of subjects."""
    return {
        "picture": np.stack([subject.pixels for subject in subjects]),
        "clinical": np.stack([clinical_vector(subject.patient) for subject in subjects]),
        "coalitions": coalition_inputs([subject.patient for subject in subjects]),
    } | graph_inputs([subject.graph for subject in subjects])


def _shapley_contributions(
    risk: float, patient: Mapping[str, float], coalition_risks: Array
) -> tuple[float, dict[str, float]]:
    """Return the baseline risk, and the Shapley value of each given field and of the eye."""
    fields = given_fields(patient)
    values = coalition_risks[:, : 2 ** len(fields)].flatten()  # the eye is the last player, and so the highest bit
    values[-1] = risk  # the same but for rounding, which would keep the shares from adding up
    return float(values[0]), dict(zip([*fields, EYE], shapley_values(values).tolist(), strict=True))


class RiskModel:
    """Estimates and explains risks. It runs on one CPU core unless it is given another runtime."""

    def __init__(self, runtime: Runtime | None = None, weights: Path = WEIGHTS) -> None:
        self.runtime = runtime or CpuRuntime(weights)
        self._weights = weights

    @cached_property
    def _redrawer(self) -> Runtime:
        return CpuRuntime(generator_path(self._weights))

    def _estimate(self, subject: Subject, outputs: Sequence[Array]) -> Estimate:
        risk, retina_risks, age, confidence, scores, _, *coalition_risks = outputs
        retina_risk, *counterfactual_risks = retina_risks
        interval = None
        if self.runtime.calibration:
            interval = self.runtime.calibration.interval(float(risk), subject.patient)
        baseline_risk = None
        contributions: dict[str, float] = {}
        if coalition_risks:
            baseline_risk, contributions = _shapley_contributions(float(risk), subject.patient, coalition_risks[0])
        ranked = sorted(zip(counterfactual_risks, COUNTERFACTUALS, strict=True))
        return Estimate(
            risk=float(risk),
            retina_risk=float(retina_risk),
            retinal_age=float(age),
            confidence=float(confidence),
            scores=scores[: len(subject.graph)],
            counterfactuals={change.description: float(after) for after, change in ranked},
            interval=interval,
            baseline_risk=baseline_risk,
            contributions=contributions,
        )

    def batch(self, subjects: Sequence[Subject]) -> list[Estimate]:
        """Return an estimate for each subject, from one run of the network."""
        outputs = self.runtime(network_inputs(subjects))
        return [self._estimate(subject, [output[row] for output in outputs]) for row, subject in enumerate(subjects)]

    def __call__(self, subject: Subject) -> Estimate:
        return self.batch([subject])[0]

    def redraw(self, subject: Subject, estimate: Estimate) -> Subject:
        """Return the subject with its picture edited towards a lower retina risk, along the top segments only."""
        mask = salient_mask(subject.graph, estimate.scores)
        (redrawn,) = self._redrawer({"picture": subject.pixels[None], "mask": mask[None, None]})
        return Subject(redrawn[0].round().astype(np.uint8), subject.graph, subject.patient)

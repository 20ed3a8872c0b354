"""The shipped cardiovascular-risk model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...retina.graph import VesselGraph
from ...retina.photo import Array
from .features import CHANGES, clinical_vector, graph_inputs, salient_mask
from .runtime import WEIGHTS, CpuRuntime, Runtime


@dataclass(frozen=True)
class Subject:
    pixels: Array  # from `features.picture_pixels`
    graph: VesselGraph
    patient: Mapping[str, float]


@dataclass(frozen=True)
class Estimate:
    risk: float
    retina_risk: float  # from the eye alone
    retinal_age: float
    confidence: float  # that the vessel graph is anatomically sound
    scores: Array  # a row for each segment and a column for each attribute; all add up to 1
    counterfactuals: dict[str, float]  # the retina risk after each of CHANGES, lowest first


def redrawer_beside(weights: Path) -> Path:
    return weights.with_suffix(".sccim.onnx")


def network_inputs(subjects: Sequence[Subject]) -> dict[str, Array]:
    return {
        "picture": np.stack([subject.pixels for subject in subjects]),
        "clinical": np.stack([clinical_vector(subject.patient) for subject in subjects]),
    } | graph_inputs([subject.graph for subject in subjects])


class RiskModel:
    def __init__(self, runtime: Runtime | None = None, weights: Path = WEIGHTS) -> None:
        self.runtime, self._weights = runtime or CpuRuntime(weights), weights

    @cached_property
    def _redrawer(self) -> Runtime:
        return CpuRuntime(redrawer_beside(self._weights))

    def batch(self, subjects: Sequence[Subject]) -> list[Estimate]:
        estimates = []
        outputs = zip(subjects, *self.runtime(network_inputs(subjects)), strict=True)
        for subject, risk, (retina_risk, *changed), age, confidence, scores, _ in outputs:
            ranked = sorted(zip(changed, CHANGES, strict=True))
            counterfactuals = {change.words: float(after) for after, change in ranked}
            numbers = float(risk), float(retina_risk), float(age), float(confidence)
            estimates.append(Estimate(*numbers, scores[: len(subject.graph)], counterfactuals))
        return estimates

    def __call__(self, subject: Subject) -> Estimate:
        return self.batch([subject])[0]

    def redraw(self, subject: Subject, estimate: Estimate) -> Subject:
        """With the picture changed, along the highest-scoring segments alone, towards a lower retina risk."""
        mask = salient_mask(subject.graph, estimate.scores)
        (redrawn,) = self._redrawer({"picture": subject.pixels[None], "mask": mask[None, None]})
        return Subject(redrawn[0].round().astype(np.uint8), subject.graph, subject.patient)

"""The shipped cardiovascular-risk model, served by ONNX Runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...retina.findings import Findings
from ...retina.photo import Array
from ...retina.segmenter import one_core_session
from .features import clinical_vector, graph_inputs, picture_pixels

WEIGHTS = Path(__file__).parent / "weights" / "risk.onnx"


@dataclass(frozen=True)
class Assessment:
    risk: float
    retina_risk: float  # from the eye alone
    scores: Array  # a row for each segment and a column for each attribute; all add up to 1


class RiskModel:
    def __init__(self, weights: Path | None = None) -> None:
        self.session = one_core_session(weights or WEIGHTS)

    def __call__(self, findings: Findings, patient: Mapping[str, float]) -> Assessment:
        inputs = graph_inputs(findings.graph) | {
            "picture": picture_pixels(findings.picture),
            "clinical": np.stack([clinical_vector(patient), clinical_vector({})]),
        }
        risks, scores = self.session.run(None, {name: array[np.newaxis] for name, array in inputs.items()})
        return Assessment(float(risks[0, 0]), float(risks[0, 1]), scores[0])

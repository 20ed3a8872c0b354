"""From a submission to its assessment."""

import math

from ..proto import wire_pb2 as wire
from ..retina.findings import Findings, examine
from ..retina.graph import VesselGraph
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .models.features import CLINICAL
from .models.risk import RiskModel


def _check(patient: dict[str, float]) -> None:
    for name, value in patient.items():
        if name not in CLINICAL:
            raise UnusablePhotoError("the patient has a field that the model does not know")
        if not (0 < value < math.inf if CLINICAL[name] else value in (0, 1)):
            raise UnusablePhotoError(f"the patient's {name} is impossible")


def assess(submission: wire.Submission, segmenter: Segmenter, model: RiskModel) -> wire.Assessment:
    patient = dict(submission.patient)
    _check(patient)
    if submission.HasField("findings"):
        findings = Findings(VesselGraph.from_columns(submission.findings.graph), submission.findings.picture)
        graph = None  # the camera has it already
    else:
        findings = examine(submission.photograph, segmenter)
        graph = wire.VesselGraph(**findings.graph.columns())
    result = model(findings, patient)
    scores = result.scores.ravel().tolist()
    return wire.Assessment(risk=result.risk, retina_risk=result.retina_risk, scores=scores, graph=graph)

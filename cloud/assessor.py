"""Answers submissions with their cardiovascular risk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2

from ..proto import wire_pb2 as wire
from ..retina.findings import extract_findings
from ..retina.graph import VesselGraph
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .models.features import CLINICAL, given_fields, picture_pixels
from .models.framingham import category, framingham, framingham_model
from .models.risk import Estimate, RiskModel, Subject

Outcome = wire.Assessment | UnusablePhotoError
_MAX_VALUE = 10_000


def validated_patient(patient: Mapping[str, float]) -> dict[str, float]:
    """Return the patient's values, or raise UnusablePhotoError if one is unknown or impossible."""
    for name, value in patient.items():
        if name == "diabetes_years":
            possible = 0 <= value < _MAX_VALUE
        elif name not in CLINICAL:
            raise UnusablePhotoError("the patient has a field that the model does not know")
        elif CLINICAL[name] is None:  # a flag
            possible = value in (0, 1)
        else:
            possible = 1 / _MAX_VALUE < value < _MAX_VALUE
        if not possible:
            raise UnusablePhotoError(f"the patient's {name} is impossible")
    return dict(patient)


class Assessor:
    """Serves the risk model, and first segments any photograph that the edge has not."""

    def __init__(self, segmenter: Segmenter, model: RiskModel) -> None:
        self.segmenter = segmenter
        self.model = model

    def _prepare(self, submission: wire.Submission) -> tuple[Subject, wire.Assessment]:
        """Return the model's input, and an assessment that holds whatever findings the cloud had to extract."""
        patient = validated_patient(submission.patient)
        if submission.HasField("findings"):
            graph = VesselGraph.from_columns(submission.findings.graph)
            return Subject(picture_pixels(submission.findings.picture), graph, patient), wire.Assessment()
        findings = extract_findings(submission.photograph, self.segmenter)
        graph_message = wire.VesselGraph(**findings.graph.columns())
        assessment = wire.Assessment(graph=graph_message, biomarkers=findings.biomarkers)
        return Subject(picture_pixels(findings.picture), findings.graph, patient), assessment

    def _assessment_of(self, subject: Subject, estimate: Estimate, redraw: bool) -> wire.Assessment:
        assessment = wire.Assessment(
            risk=estimate.risk,
            baseline_risk=estimate.baseline_risk,
            contributions=estimate.contributions,
            retina_risk=estimate.retina_risk,
            framingham=framingham(subject.patient),
            framingham_model=framingham_model(subject.patient),
            retinal_age=estimate.retinal_age,
            confidence=estimate.confidence,
            scores=estimate.scores.ravel().tolist(),
            counterfactuals=[
                {"change": description, "retina_risk": risk} for description, risk in estimate.counterfactuals.items()
            ],
        )
        if given_fields(subject.patient):  # the eye alone tells too little for a category
            assessment.category = category(estimate.risk)
        if estimate.interval:
            assessment.risk_low, assessment.risk_high = estimate.interval
        if redraw:
            redrawn = self.model.redraw(subject, estimate)
            assessment.redrawing.retina_risk = self.model(replace(redrawn, patient={})).retina_risk
            picture = cv2.cvtColor(redrawn.pixels, cv2.COLOR_RGB2BGR)
            assessment.redrawing.picture = cv2.imencode(".png", picture)[1].tobytes()
        return assessment

    def batch(self, submissions: Sequence[wire.Submission]) -> list[Outcome]:
        """Return an assessment for each submission, or the error for one that cannot be graded."""
        outcomes: list[Outcome] = []
        pending: list[tuple[Subject, wire.Assessment, bool]] = []
        for submission in submissions:
            try:
                subject, assessment = self._prepare(submission)
                outcomes.append(assessment)
                pending.append((subject, assessment, submission.explain))
            except UnusablePhotoError as error:
                outcomes.append(error)
        estimates = self.model.batch([subject for subject, _, _ in pending]) if pending else []
        for (subject, assessment, redraw), estimate in zip(pending, estimates, strict=True):
            assessment.MergeFrom(self._assessment_of(subject, estimate, redraw))
        return outcomes

    def __call__(self, submission: wire.Submission) -> wire.Assessment:
        """Return one submission's assessment, or raise UnusablePhotoError."""
        (outcome,) = self.batch([submission])
        if isinstance(outcome, UnusablePhotoError):
            raise outcome
        return outcome

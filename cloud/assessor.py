"""From submissions to their cardiovascular risk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2

from ..proto import wire_pb2 as wire
from ..retina.findings import examine
from ..retina.graph import VesselGraph
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .models.features import CLINICAL, given_fields, picture_pixels
from .models.framingham import category, framingham, framingham_model
from .models.risk import Estimate, RiskModel, Subject

Outcome = wire.Assessment | UnusablePhotoError
_LARGEST = 10_000


def checked_patient(patient: Mapping[str, float]) -> dict[str, float]:
    for name, value in patient.items():
        if name == "diabetes_years":
            possible = 0 <= value < _LARGEST
        elif name in CLINICAL:
            possible = 1 / _LARGEST < value < _LARGEST if CLINICAL[name] else value in (0, 1)
        else:
            raise UnusablePhotoError("the patient has a field that the model does not know")
        if not possible:
            raise UnusablePhotoError(f"the patient's {name} is impossible")
    return dict(patient)


class Assessor:
    def __init__(self, segmenter: Segmenter, model: RiskModel) -> None:
        self.segmenter, self.model = segmenter, model

    def _begin(self, submission: wire.Submission) -> tuple[Subject, wire.Assessment]:
        patient = checked_patient(submission.patient)
        if submission.HasField("findings"):
            graph, picture = VesselGraph.from_columns(submission.findings.graph), submission.findings.picture
            return Subject(picture_pixels(picture), graph, patient), wire.Assessment()
        found = examine(submission.photograph, self.segmenter)
        news = wire.Assessment(graph=wire.VesselGraph(**found.graph.columns()), biomarkers=found.biomarkers)
        return Subject(picture_pixels(found.picture), found.graph, patient), news

    def _conclude(self, subject: Subject, estimate: Estimate, redraw: bool) -> wire.Assessment:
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
                {"change": words, "retina_risk": risk} for words, risk in estimate.counterfactuals.items()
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
        """One that cannot be graded gets its reason, and does not stop the others."""
        outcomes: list[Outcome] = []
        waiting: list[tuple[Subject, wire.Assessment, bool]] = []
        for submission in submissions:
            try:
                subject, assessment = self._begin(submission)
                outcomes.append(assessment)
                waiting.append((subject, assessment, submission.explain))
            except UnusablePhotoError as error:
                outcomes.append(error)
        estimates = self.model.batch([subject for subject, _, _ in waiting]) if waiting else []
        for (subject, assessment, redraw), estimate in zip(waiting, estimates, strict=True):
            assessment.MergeFrom(self._conclude(subject, estimate, redraw))
        return outcomes

    def __call__(self, submission: wire.Submission) -> wire.Assessment:
        (outcome,) = self.batch([submission])
        if isinstance(outcome, UnusablePhotoError):
            raise outcome
        return outcome

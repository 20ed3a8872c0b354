"""Builds a camera's submissions. The split decides how much of the work the camera does, and so what it sends."""

from collections.abc import Mapping

from ..proto import CAPT_DR, RISK
from ..proto import wire_pb2 as wire
from ..retina.findings import extract_findings, shrink
from ..retina.metadata import without_metadata
from ..retina.segmenter import Segmenter


def submission_for(photograph: bytes, split: str, segmenter: Segmenter, model: str = RISK) -> wire.Submission:
    """Do the camera's part of a split on a photograph, and return the submission, which has no patient yet."""
    model_field = None if model == RISK else model  # On the wire, an empty model means the risk model.
    if split == "segment":
        found = extract_findings(photograph, segmenter)
        findings = wire.Findings(
            graph=wire.VesselGraph(**found.graph.columns()),
            picture=found.picture,
            biomarkers=found.biomarkers,
            connectivity=found.connectivity if model == CAPT_DR else None,
        )
        return wire.Submission(findings=findings, model=model_field)
    if split == "shrink":
        return wire.Submission(photograph=shrink(photograph), shrunk=True, model=model_field)
    return wire.Submission(photograph=without_metadata(photograph), model=model_field)


def split_of(submission: wire.Submission) -> str:
    """Return the split that a submission was made with."""
    if submission.HasField("findings"):
        return "segment"
    return "shrink" if submission.shrunk else "raw"


def values_read_by(model: str, patient: Mapping[str, float]) -> dict[str, float]:
    """Return the patient's values that a model reads. The others never leave the camera."""
    if model == RISK:
        return {name: value for name, value in patient.items() if name != "diabetes_years"}
    if model == CAPT_DR:
        return dict(patient)
    return {}

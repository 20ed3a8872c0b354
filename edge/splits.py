"""How much of the work a camera does itself, and so what it sends."""

from collections.abc import Mapping

from ..proto import CAPT_DR, RISK
from ..proto import wire_pb2 as wire
from ..retina.findings import examine, shrink
from ..retina.metadata import without_metadata
from ..retina.segmenter import Segmenter


def submission_for(photograph: bytes, split: str, segmenter: Segmenter, model: str = RISK) -> wire.Submission:
    named = None if model == RISK else model
    if split == "segment":
        found = examine(photograph, segmenter)
        graph, joined = wire.VesselGraph(**found.graph.columns()), found.connectivity if model == CAPT_DR else None
        findings = wire.Findings(graph=graph, picture=found.picture, biomarkers=found.biomarkers, connectivity=joined)
        return wire.Submission(findings=findings, model=named)
    if split == "shrink":
        return wire.Submission(photograph=shrink(photograph), shrunk=True, model=named)
    return wire.Submission(photograph=without_metadata(photograph), model=named)


def split_of(submission: wire.Submission) -> str:
    return "segment" if submission.HasField("findings") else "shrink" if submission.shrunk else "raw"


def read_by(model: str, patient: Mapping[str, float]) -> dict[str, float]:
    """What a model does not read stays at the edge."""
    if model == RISK:
        return {name: value for name, value in patient.items() if name != "diabetes_years"}
    return dict(patient) if model == CAPT_DR else {}

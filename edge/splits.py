"""How much of the work a camera does itself, and so what it sends."""

from ..proto import wire_pb2 as wire
from ..retina.findings import examine, shrink
from ..retina.metadata import without_metadata
from ..retina.segmenter import Segmenter

SPLITS = ("raw", "shrink", "segment")


def submission_for(photograph: bytes, split: str, segmenter: Segmenter) -> wire.Submission:
    if split == "segment":
        found = examine(photograph, segmenter)
        graph = wire.VesselGraph(**found.graph.columns())
        return wire.Submission(findings=wire.Findings(graph=graph, picture=found.picture, biomarkers=found.biomarkers))
    if split == "shrink":
        return wire.Submission(photograph=shrink(photograph), shrunk=True)
    return wire.Submission(photograph=without_metadata(photograph))


def split_of(submission: wire.Submission) -> str:
    return "segment" if submission.HasField("findings") else "shrink" if submission.shrunk else "raw"

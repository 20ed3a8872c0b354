"""How much of the work a camera does itself, and so what it sends."""

from ..proto import wire_pb2 as wire
from ..retina.findings import examine, shrink
from ..retina.segmenter import Segmenter


def submission_for(photograph: bytes, split: str, segmenter: Segmenter) -> wire.Submission:
    if split == "segment":
        found = examine(photograph, segmenter)
        graph = wire.VesselGraph(**found.graph.columns())
        return wire.Submission(findings=wire.Findings(graph=graph, picture=found.picture))
    return wire.Submission(photograph=shrink(photograph) if split == "shrink" else photograph)

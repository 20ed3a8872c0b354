"""The whole step from a photograph to what the risk model reads. It runs at the edge or in the cloud."""

from dataclasses import dataclass

import cv2

from . import files, photo
from .biomarkers import biomarkers
from .graph import VesselGraph, vessel_graph
from .photo import SIZE, Array, Eye
from .quality import require_gradable
from .segmenter import Segmenter, at_standard_size
from .tracing import Tracing

PICTURE_SIZE = 224
_PICTURE_BYTES = 10_700  # with the largest graph, an upload stays under 30 kB


@dataclass(frozen=True)
class Findings:
    graph: VesselGraph
    picture: bytes  # a small JPEG of the eye
    biomarkers: dict[str, float]
    connectivity: float
    whole_disc: Array  # the graph's disc, but empty if the edge of the field of view cuts it


def jpeg(rgb: Array, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def shrink(data: bytes) -> bytes:
    """The field of view alone, at the segmenter's scale."""
    return jpeg(photo.crop(files.decode(data)).masked(), 90)


def small_picture(eye: Eye) -> bytes:
    small = photo.resize(eye.masked(), PICTURE_SIZE, PICTURE_SIZE)
    pictures = (jpeg(small, quality) for quality in (88, 70, 40, 10, 1))
    return next(picture for picture in pictures if len(picture) <= _PICTURE_BYTES)


def measure(eye: Eye, planes: Array) -> Findings:
    """`planes` are the segmenter's. What is no retina, or cannot be graded, is refused with the reason."""
    planes, field = at_standard_size(planes), photo.resize(eye.field, SIZE, SIZE)
    connectivity = require_gradable(eye, planes)
    tracing = Tracing(planes)
    measures = biomarkers(tracing, field)
    return Findings(vessel_graph(tracing), small_picture(eye), measures, connectivity, tracing.whole_disc(field))


def examine(data: bytes, segmenter: Segmenter) -> Findings:
    eye = photo.crop(files.decode(data))
    return measure(eye, segmenter(eye))

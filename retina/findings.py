"""Turns a photograph into the findings that the risk model reads. This runs at the edge or in the cloud."""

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
_MAX_PICTURE_BYTES = 10_700  # with the largest graph, an upload stays under 30 kB


@dataclass(frozen=True)
class Findings:
    """What is extracted from one photograph, and is uploaded in its place by the `segment` split."""

    graph: VesselGraph
    picture: bytes  # a small JPEG of the eye
    biomarkers: dict[str, float]
    connectivity: float  # the fraction of the vessels that is in their four largest connected components
    whole_disc: Array  # the graph's disc, but empty if the edge of the field of view cuts it


def encode_jpeg(rgb: Array, quality: int) -> bytes:
    """Encode RGB pixels as a JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def shrink(data: bytes) -> bytes:
    """Return a JPEG of a photograph's field of view alone, at the segmenter's scale."""
    return encode_jpeg(photo.crop(files.decode(data)).masked(), 90)


def small_picture(eye: Eye) -> bytes:
    """Return a JPEG of the eye, PICTURE_SIZE wide, at the best quality that fits the upload."""
    small = photo.resize(eye.masked(), PICTURE_SIZE, PICTURE_SIZE)
    pictures = (encode_jpeg(small, quality) for quality in (88, 70, 40, 10, 1))
    return next(picture for picture in pictures if len(picture) <= _MAX_PICTURE_BYTES)


def measure(eye: Eye, probabilities: Array) -> Findings:
    """Return the findings of an eye, given the segmenter's output.

    Raise UnusablePhotoError if it is not a retina or cannot be graded.
    """
    probabilities = at_standard_size(probabilities)
    field = photo.resize(eye.field, SIZE, SIZE)
    connectivity = require_gradable(eye, probabilities)
    tracing = Tracing(probabilities)
    measures = biomarkers(tracing, field)
    return Findings(vessel_graph(tracing), small_picture(eye), measures, connectivity, tracing.whole_disc(field))


def extract_findings(data: bytes, segmenter: Segmenter) -> Findings:
    """Decode, crop, segment and measure a photograph."""
    eye = photo.crop(files.decode(data))
    return measure(eye, segmenter(eye))

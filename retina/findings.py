"""The whole step from a photograph to what the risk model reads. It runs at the edge or in the cloud."""

from dataclasses import dataclass

import cv2

from . import photo
from .graph import VesselGraph, vessel_graph
from .photo import Array, UnusablePhotoError
from .segmenter import Segmenter

PICTURE_SIZE = 224
_PICTURE_BYTES = 11_000  # with the largest graph, an upload stays under 30 kB
_FEWEST_SEGMENTS = 10


@dataclass(frozen=True)
class Findings:
    graph: VesselGraph
    picture: bytes  # a small JPEG of the eye


def jpeg(rgb: Array, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def shrink(data: bytes) -> bytes:
    """The field of view alone, at the segmenter's size."""
    return jpeg(photo.crop(photo.decode(data)).rgb, 90)


def examine(data: bytes, segmenter: Segmenter) -> Findings:
    eye = photo.crop(photo.decode(data))
    graph = vessel_graph(segmenter(eye))
    if len(graph) < _FEWEST_SEGMENTS:
        raise UnusablePhotoError(f"only {len(graph)} vessel segments were found")
    small = photo.resize(eye.rgb, PICTURE_SIZE, PICTURE_SIZE)
    pictures = (jpeg(small, quality) for quality in (88, 70, 40, 10, 1))
    return Findings(graph, next(picture for picture in pictures if len(picture) <= _PICTURE_BYTES))

"""Converts the segmenter's probabilities to binary masks on the original photograph."""

import cv2
import numpy as np

from .photo import Array, Eye, paste
from .segmenter import LAYERS, THRESHOLD
from .tracing import disc_outline


def masks(eye: Eye, probabilities: Array, shape: tuple[int, ...]) -> dict[str, Array]:
    """Return a mask of 0 or 255 for each layer. Arteries and veins lie within the vessels, and there is one disc."""
    vessels, arteries, veins, disc = probabilities
    outline = disc_outline(disc)
    if outline is not None:
        hull = cv2.fillConvexPoly(np.zeros_like(disc), outline, (1,))
        disc = np.maximum(disc * cv2.dilate(hull, np.ones((3, 3), np.uint8)), hull * 0.6)
    consistent = (vessels, np.minimum(arteries, vessels), np.minimum(veins, vessels), disc)
    pasted = (paste(cv2.convertScaleAbs(plane, alpha=255), eye.box, shape) for plane in consistent)
    return {
        layer: cv2.threshold(plane, THRESHOLD * 255, 255, cv2.THRESH_BINARY)[1]
        for layer, plane in zip(LAYERS, pasted, strict=True)
    }

"""Prepares the picture that a retinopathy model reads, with optional preprocessing steps."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from .photo import Array, Eye, resize

_GAMMA_TABLE = (255 * np.linspace(0, 1, 256) ** 0.7).round().astype(np.uint8)


def _as_three_channels(plane: Array) -> Array:
    return cv2.merge([plane] * 3)


def _clahe(rgb: Array) -> Array:
    """Apply contrast-limited adaptive histogram equalisation to the lightness alone, which keeps the colours."""
    lightness, *colours = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB))
    equalised = cv2.createCLAHE(2, (8, 8)).apply(lightness)
    return cv2.cvtColor(cv2.merge([equalised, *colours]), cv2.COLOR_LAB2RGB)


STEPS: dict[str, Callable[[Array], Array]] = {
    "grey": lambda rgb: _as_three_channels(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)),
    "green": lambda rgb: _as_three_channels(cv2.extractChannel(rgb, 1)),
    "clahe": _clahe,
    "gamma": lambda rgb: cv2.LUT(rgb, _GAMMA_TABLE),
    "median": lambda rgb: cv2.medianBlur(rgb, 3),
    "gaussian": lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1),
    "min-max": lambda rgb: cv2.normalize(rgb, np.empty_like(rgb), 0, 255, cv2.NORM_MINMAX),
}


def preprocessed(rgb: Array, steps: Sequence[str]) -> Array:
    """Apply the named STEPS in order."""
    for step in steps:
        rgb = STEPS[step](rgb)
    return rgb


def grader_picture(eye: Eye, size: int) -> Array:
    """Return the eye at a retinopathy model's input size, black outside the field of view."""
    return resize(eye.masked(), size, size)

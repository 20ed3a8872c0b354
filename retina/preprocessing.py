"""The picture that a retinopathy model reads, and the optional steps on the way to it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from .photo import Array, Eye, resize

_GAMMA = (255 * np.linspace(0, 1, 256) ** 0.7).round().astype(np.uint8)


def _thrice(plane: Array) -> Array:
    return cv2.merge([plane] * 3)


def _clahe(rgb: Array) -> Array:
    """On lightness alone, which keeps the colours."""
    lightness, *colours = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB))
    return cv2.cvtColor(cv2.merge([cv2.createCLAHE(2, (8, 8)).apply(lightness), *colours]), cv2.COLOR_LAB2RGB)


STEPS: dict[str, Callable[[Array], Array]] = {
    "grey": lambda rgb: _thrice(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)),
    "green": lambda rgb: _thrice(cv2.extractChannel(rgb, 1)),
    "clahe": _clahe,
    "gamma": lambda rgb: cv2.LUT(rgb, _GAMMA),
    "median": lambda rgb: cv2.medianBlur(rgb, 3),
    "gaussian": lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1),
    "min-max": lambda rgb: cv2.normalize(rgb, np.empty_like(rgb), 0, 255, cv2.NORM_MINMAX),
}


def preprocessed(rgb: Array, steps: Sequence[str]) -> Array:
    for step in steps:
        rgb = STEPS[step](rgb)
    return rgb


def lesion_picture(eye: Eye, size: int) -> Array:
    return resize(eye.masked(), size, size)

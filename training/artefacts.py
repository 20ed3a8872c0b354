"""Simulates five common artefacts of fundus photography, at strengths that mostly leave an eye gradable."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from ..retina.photo import Array, Eye


def _low_light(rgb: Array, rng: Generator) -> Array:
    return 255 * rng.uniform(0.4, 0.7) * cv2.pow(rgb / 255, rng.uniform(1, 1.3))


def _motion_blur(rgb: Array, rng: Generator) -> Array:
    kernel = np.zeros((9, 9), np.float32)
    path = np.exp(1j * rng.uniform(0, np.pi)) * np.linspace(-1, 1, 25) * rng.uniform(2, 4)
    np.add.at(kernel, (np.round(path.imag).astype(int) + 4, np.round(path.real).astype(int) + 4), 1 / 25)
    return cv2.filter2D(rgb, -1, kernel)


def _haze(rgb: Array, rng: Generator) -> Array:
    veil = rng.uniform(0.2, 0.45)
    colour = np.float32(rng.uniform(0.7, 1)) * np.array([200, 170, 120], np.float32)
    hazy: Array = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.6, 1.4)) * (1 - veil) + colour * veil
    return hazy


def _uneven_contrast(rgb: Array, rng: Generator) -> Array:
    coarse_gain = rng.uniform(0.45, 1.4, (3, 3)).astype(np.float32)
    gain = cv2.resize(coarse_gain, rgb.shape[:2], interpolation=cv2.INTER_CUBIC)
    return rgb * gain[..., None]


def _noise(rgb: Array, rng: Generator) -> Array:
    return cv2.scaleAdd(rng.standard_normal(rgb.shape, np.float32), rng.uniform(3, 8), rgb)


ARTEFACTS: dict[str, Callable[[Array, Generator], Array]] = {
    "low light": _low_light,
    "motion blur": _motion_blur,
    "cataract haze": _haze,
    "uneven contrast": _uneven_contrast,
    "noise": _noise,
}


def with_artefact(eye: Eye, artefact: str, seed: int) -> Eye:
    """Return the eye degraded by one of ARTEFACTS."""
    rng = np.random.default_rng([seed, list(ARTEFACTS).index(artefact)])
    degraded = ARTEFACTS[artefact](eye.rgb.astype(np.float32), rng)
    return replace(eye, rgb=cv2.convertScaleAbs(degraded.clip(0)))

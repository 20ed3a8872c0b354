"""Five ways in which a photograph goes wrong, at strengths that mostly leave it gradable."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from ..retina.photo import Array, Eye

Random = np.random.Generator


def _low_light(rgb: Array, random: Random) -> Array:
    return 255 * random.uniform(0.4, 0.7) * cv2.pow(rgb / 255, random.uniform(1, 1.3))


def _motion_blur(rgb: Array, random: Random) -> Array:
    kernel = np.zeros((9, 9), np.float32)
    along = np.exp(1j * random.uniform(0, np.pi)) * np.linspace(-1, 1, 25) * random.uniform(2, 4)
    np.add.at(kernel, (np.round(along.imag).astype(int) + 4, np.round(along.real).astype(int) + 4), 1 / 25)
    return cv2.filter2D(rgb, -1, kernel)


def _haze(rgb: Array, random: Random) -> Array:
    veil, colour = random.uniform(0.2, 0.45), np.float32(random.uniform(0.7, 1)) * np.array([200, 170, 120], np.float32)
    hazy: Array = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.6, 1.4)) * (1 - veil) + colour * veil
    return hazy


def _uneven_contrast(rgb: Array, random: Random) -> Array:
    gain = cv2.resize(
        random.uniform(0.45, 1.4, (3, 3)).astype(np.float32), rgb.shape[:2], interpolation=cv2.INTER_CUBIC
    )
    return rgb * gain[..., None]


def _noise(rgb: Array, random: Random) -> Array:
    return cv2.scaleAdd(random.standard_normal(rgb.shape, np.float32), random.uniform(3, 8), rgb)


ARTEFACTS: dict[str, Callable[[Array, Random], Array]] = {
    "low light": _low_light,
    "motion blur": _motion_blur,
    "cataract haze": _haze,
    "uneven contrast": _uneven_contrast,
    "noise": _noise,
}


def spoiled(eye: Eye, artefact: str, seed: int) -> Eye:
    random = np.random.default_rng([seed, list(ARTEFACTS).index(artefact)])
    return replace(eye, rgb=cv2.convertScaleAbs(ARTEFACTS[artefact](eye.rgb.astype(np.float32), random).clip(0)))

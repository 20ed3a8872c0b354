"""Synthetic eyes and patients, on which two risk networks can be compared without any data.

Calibrations record a network's answers to these, so changing them would leave every trained model without intervals.
"""

import numpy as np

from ...retina.findings import PICTURE_SIZE
from ...retina.photo import Array
from .anatomy import ANATOMY_FEATURES
from .features import CLINICAL

_COALITIONS = 16


def probe_inputs(eyes: int, segments: int) -> dict[str, Array]:
    """Return a batch whose patients run from a low risk to a high one, and lack different values."""
    rng = np.random.RandomState(0)  # unlike NumPy's newer generators, it gives the same numbers in every version
    values = rng.normal(0, 0.7, (eyes, len(CLINICAL))) + np.linspace(-1, 1.5, eyes)[:, None]
    flags = np.array([scale is None for scale in CLINICAL.values()])
    values[:, flags] = np.sign(values[:, flags])
    given = rng.rand(eyes, len(CLINICAL)) < 0.85
    clinical = np.hstack([values * given, given]).astype(np.float32)
    kept = np.tile(rng.rand(eyes, _COALITIONS, len(CLINICAL)) < 0.5, 2)
    return {
        "picture": _pictures(eyes, rng),
        "clinical": clinical,
        "coalitions": clinical[:, None] * kept,
        "signs": rng.normal(0, 0.5, (eyes, len(ANATOMY_FEATURES))).astype(np.float32),
    } | _trees(eyes, segments, rng)


def _pictures(eyes: int, rng: np.random.RandomState) -> Array:
    """Return grainy orange discs that darken towards their edge."""
    across = np.linspace(-1, 1, PICTURE_SIZE)
    squared_distance = (across[:, None] ** 2 + across**2)[..., None]
    colours = rng.uniform([150, 70, 30], [220, 120, 70], (eyes, 1, 1, 3))
    grain = rng.uniform(-3, 3, (eyes, PICTURE_SIZE, PICTURE_SIZE, 1))
    pictures: Array = (colours * (1 - squared_distance / 3) + grain) * (squared_distance < 1)
    return pictures.astype(np.uint8)


def _trees(eyes: int, segments: int, rng: np.random.RandomState) -> dict[str, Array]:
    """Return binary trees whose segments have measures in the usual ranges."""
    # The columns are radius, angle, length, tortuosity, artery, x and y.
    lowest = [0.5, 0, 5, 1, 0, -220, -220]
    highest = [3, 90, 60, 1.15, 1, 220, 220]
    index = np.arange(segments, dtype=np.int32)
    return {
        "segments": rng.uniform(lowest, highest, (eyes, segments, len(lowest))).astype(np.float32),
        "ends": np.tile(np.column_stack([index // 2, index + 1]), (eyes, 1, 1)),
        "nodes": np.arange(segments + 1, dtype=np.int32),
    }

"""LIME (Ribeiro, Singh and Guestrin, 2016), which finds the superpixels that a grade depends on."""

from collections.abc import Callable, Collection

import cv2
import numpy as np

from ...retina.photo import Array, resize

SAMPLES = 24
BATCH = 4
_SUPERPIXELS = SAMPLES - 1  # a prime of the form 4n + 3, as the design needs
_THUMBNAIL_SIZE = 112
_KERNEL_WIDTH = 0.25
_RIDGE = 0.1

Predict = Callable[[Array], Array]  # from a batch of pictures to one class's probabilities


def superpixels(picture: Array) -> Array:
    """Return a map of superpixels numbered from 1, with 0 outside the field of view."""
    from skimage.segmentation import slic  # slow to import

    small = resize(picture, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    regions = slic(small, SAMPLES + 1, compactness=25, start_label=1)
    regions *= small.max(axis=2) > 8
    # A sliver's weight would be only noise, so slivers are dropped.
    regions *= np.bincount(regions.ravel())[regions] > _THUMBNAIL_SIZE**2 / SAMPLES / 6
    regions *= np.isin(regions, 1 + np.argsort(-np.bincount(regions.ravel())[1:])[:_SUPERPIXELS])
    numbered = np.searchsorted(np.union1d([0], regions), regions).astype(np.uint8)
    return np.asarray(cv2.resize(numbered, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))


class Eraser:
    """Replaces regions with the retina's local colour. Black or grey would itself look like disease."""

    def __init__(self, picture: Array, regions: Array) -> None:
        self._picture = picture
        self._regions = regions
        self._background = cv2.medianBlur(picture, len(picture) // 20 * 2 + 1)

    def __call__(self, hidden: Collection[int]) -> Array:
        """Return the picture with the `hidden` regions erased. They are numbered from 0 here."""
        table = np.zeros(256, np.uint8)
        table[[region + 1 for region in hidden]] = 1
        return cv2.copyTo(self._background, cv2.LUT(self._regions, table), self._picture.copy())


def _design() -> Array:
    """Return a Plackett-Burman design, in which any two regions are hidden in each of the four ways equally often.

    Random sampling would need several times as many samples to tell the regions apart.
    """
    positions = np.arange(_SUPERPIXELS)
    cyclic_rows = np.isin((positions[:, None] - positions) % _SUPERPIXELS, positions**2 % _SUPERPIXELS)
    return np.vstack([cyclic_rows, np.zeros_like(positions)])


def explain(picture: Array, predict: Predict, seed: int = 0) -> tuple[Array, Array]:
    """Return the superpixels, and the weight of each in a linear model of the probability near this picture."""
    regions = superpixels(picture)
    rng = np.random.default_rng(seed)
    count = int(regions.max())
    erase = Eraser(picture, regions)
    shown = _design()[:, rng.permutation(_SUPERPIXELS)[:count]] ^ rng.integers(2, size=count)
    groups = np.split(shown, SAMPLES // BATCH)
    scores = np.concatenate([predict(np.stack([erase(np.flatnonzero(1 - row)) for row in rows])) for rows in groups])
    kernel_weights = np.exp(-(((1 - np.sqrt(shown.mean(axis=1))) / _KERNEL_WIDTH) ** 2) / 2)
    centred = shown - np.average(shown, 0, kernel_weights)
    weighted = centred.T * kernel_weights
    return regions, np.linalg.solve(weighted @ centred + _RIDGE * np.eye(count), weighted @ scores)

"""LIME (Ribeiro, Singh and Guestrin, 2016): which superpixels a grade rests on."""

from collections.abc import Callable, Collection

import cv2
import numpy as np

from ...retina.photo import Array, resize

SAMPLES, BATCH = 24, 4
_SUPERPIXELS = SAMPLES - 1  # a prime of the form 4n + 3, as the design needs
_SURVEY = 112
_KERNEL_WIDTH, _RIDGE = 0.25, 0.1

Predict = Callable[[Array], Array]  # from a batch of pictures to one class's probabilities


def superpixels(picture: Array) -> Array:
    """Numbered from 1, with 0 outside the field of view."""
    from skimage.segmentation import slic  # slow to import

    small = resize(picture, _SURVEY, _SURVEY)
    regions = slic(small, SAMPLES + 1, compactness=25, start_label=1)
    regions *= small.max(axis=2) > 8
    regions *= np.bincount(regions.ravel())[regions] > _SURVEY**2 / SAMPLES / 6  # a sliver would only rank by noise
    regions *= np.isin(regions, 1 + np.argsort(-np.bincount(regions.ravel())[1:])[:_SUPERPIXELS])
    numbered = np.searchsorted(np.union1d([0], regions), regions).astype(np.uint8)
    return np.asarray(cv2.resize(numbered, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))


class Eraser:
    """Puts the retina's local colour in a region's place. Black or grey would itself look like disease."""

    def __init__(self, picture: Array, regions: Array) -> None:
        self._picture, self._regions = picture, regions
        self._plain = cv2.medianBlur(picture, len(picture) // 20 * 2 + 1)

    def __call__(self, hidden: Collection[int]) -> Array:
        """`hidden` counts from 0."""
        table = np.zeros(256, np.uint8)
        table[[region + 1 for region in hidden]] = 1
        return cv2.copyTo(self._plain, cv2.LUT(self._regions, table), self._picture.copy())


def _design() -> Array:
    """Plackett and Burman's: any two regions are hidden in each of the four ways equally often.

    Tosses of a coin would need several times the samples to tell as many regions apart.
    """
    places = np.arange(_SUPERPIXELS)
    return np.vstack([np.isin((places[:, None] - places) % _SUPERPIXELS, places**2 % _SUPERPIXELS), 0 * places])


def explain(picture: Array, predict: Predict, seed: int = 0) -> tuple[Array, Array]:
    """The superpixels, and the weight of each in a linear model of the probability near this picture."""
    regions, random = superpixels(picture), np.random.default_rng(seed)
    count, erase = int(regions.max()), Eraser(picture, regions)
    shown = _design()[:, random.permutation(_SUPERPIXELS)[:count]] ^ random.integers(2, size=count)
    groups = np.split(shown, SAMPLES // BATCH)
    scores = np.concatenate([predict(np.stack([erase(np.flatnonzero(1 - row)) for row in rows])) for rows in groups])
    nearness = np.exp(-(((1 - np.sqrt(shown.mean(axis=1))) / _KERNEL_WIDTH) ** 2) / 2)
    centred = shown - np.average(shown, 0, nearness)
    weighted = centred.T * nearness
    return regions, np.linalg.solve(weighted @ centred + _RIDGE * np.eye(count), weighted @ scores)

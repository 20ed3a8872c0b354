"""Decides whether a picture shows a retina, and well enough to grade. The limits come from the train splits."""

from typing import NamedTuple

import cv2
import numpy as np

from .field import has_square_corner
from .photo import Array, Eye, UngradableError, UnusablePhotoError
from .segmenter import THRESHOLD

_MIN_TREE_FRACTION = 0.022  # of the field, covered by the four largest connected components of the vessels
_MIN_CONNECTIVITY = 0.45  # of the vessels, in those components
_DARK = 25  # grey levels
_BRIGHT = 215


class _Appearance(NamedTuple):
    median_contrast: float  # the median contrast of a pixel with its neighbourhood
    peak_contrast: float  # the 95th percentile of that contrast
    uniform_colour: bool
    red: bool
    brightness: float

    @property
    def smooth(self) -> bool:
        return self.median_contrast < 0.036 and self.peak_contrast < 0.17 and self.uniform_colour


def _appearance(thumbnail: Array, region: Array, isolated: bool = False) -> _Appearance:
    """Describe a region of the eye's thumbnail. If it is `isolated`, what lies beside it adds no contrast."""
    grey = cv2.transform(thumbnail, np.full((1, 3), 1 / 3))
    if isolated:
        weight = region.astype(np.float32)
        around = cv2.GaussianBlur(grey * weight, (0, 0), 2)[region] / cv2.GaussianBlur(weight, (0, 0), 2)[region]
    else:
        around = cv2.GaussianBlur(grey, (0, 0), 2)[region]
    median_contrast, peak_contrast = np.quantile(abs(grey[region] - around) / (around + 20), [0.5, 0.95])
    red, blue = (thumbnail[..., channel][region] / (3 * grey[region] + 30) for channel in (0, 2))
    uniform_colour = bool(red.std() + blue.std() < 0.24)
    reddish = bool(np.median(red - blue) > 0.04)
    return _Appearance(median_contrast, peak_contrast, uniform_colour, reddish, float(np.median(grey[region])))


def _is_patchy_fundus(eye: Eye, inside: Array) -> bool:
    """Return whether a round field looks like a fundus between its pale patches, as one with atrophy does."""
    if has_square_corner(cv2.convexHull(cv2.findNonZero(eye.field))):
        return False
    green = eye.thumbnail[..., 1].astype(np.uint8)
    level, _ = cv2.threshold(green[inside], 0, 255, cv2.THRESH_OTSU)
    pale = cv2.dilate((green > level).view(np.uint8), np.ones((3, 3), np.uint8))
    between = inside & (pale == 0)
    greenish = inside & (eye.thumbnail[..., 1] > 1.1 * eye.thumbnail[..., 0])  # sclera is white or yellow
    area = np.count_nonzero(inside)
    if np.count_nonzero(between) < area / 8 or np.count_nonzero(greenish) > area / 8:
        return False
    appearance = _appearance(eye.thumbnail, between, isolated=True)
    # The choroid's vessels show through a myopic retina, so it is less smooth than a healthy one.
    return (
        appearance.median_contrast < 0.05
        and appearance.peak_contrast < 0.15
        and appearance.uniform_colour
        and appearance.red
    )


def require_gradable(eye: Eye, probabilities: Array) -> float:
    """Return the vessels' connectivity, which is the fraction of them in their four largest connected components.

    Raise UnusablePhotoError if the picture is not a retina, and UngradableError if it is too poor. A retina is
    recognised by its appearance, or else by a disc and one clear vessel tree: lines alone occur in any picture.
    """
    not_a_retina = UnusablePhotoError("not a retina: it has neither the look of one nor a vessel tree")
    field = cv2.resize(eye.field, eye.thumbnail.shape[:2])
    inside = cv2.erode(field, np.ones((9, 9), np.uint8), borderValue=(0,)) > 0
    if not inside.any():
        raise not_a_retina
    appearance = _appearance(eye.thumbnail, inside)
    vessels = probabilities[0]
    mask = (vessels > THRESHOLD).view(np.uint8)
    areas = np.sort(np.bincount(cv2.connectedComponents(mask)[1][mask.view(bool)]))
    tree_fraction = areas[-4:].sum() / (np.count_nonzero(eye.field) / eye.field.size * mask.size)
    connectivity = areas[-4:].sum() / max(areas.sum(), 1)
    clear_tree = (
        tree_fraction > 0.06
        and connectivity > 0.88
        and cv2.mean(vessels, mask)[0] > 0.79
        and probabilities[3].max() > THRESHOLD
    )
    # Without colour, it takes some vessels and a fine texture. Drawings and skies are flat between sharp edges.
    monochrome = (
        appearance.smooth
        and appearance.peak_contrast < 7 * appearance.median_contrast
        and tree_fraction > 0.01
        and connectivity > _MIN_CONNECTIVITY
    )
    black = appearance.brightness < _DARK / 3
    if not (clear_tree or (appearance.smooth and appearance.red) or monochrome or black):
        if _is_patchy_fundus(eye, inside):
            raise UngradableError("ungradable: too patchy, as with atrophy or glare, for the vessels to be traced")
        raise not_a_retina
    too_few_vessels = black or tree_fraction < _MIN_TREE_FRACTION or connectivity < _MIN_CONNECTIVITY
    if too_few_vessels and (appearance.red or not _DARK <= appearance.brightness <= _BRIGHT):
        cause = "blurred or hazy"
        if appearance.brightness < _DARK:
            cause = "too dark"
        elif appearance.brightness > _BRIGHT:
            cause = "overexposed"
        raise UngradableError(f"ungradable: {cause}, so that too little of the vessel tree can be seen")
    if not appearance.red:
        raise UngradableError("ungradable: not in natural colour, so that arteries cannot be told from veins")
    return float(connectivity)

"""Whether a picture shows a retina, and well enough to grade. The limits come from the train splits."""

from typing import NamedTuple

import cv2
import numpy as np

from .field import has_corner
from .photo import Array, Eye, UngradableError, UnusablePhotoError
from .segmenter import THRESHOLD

_LEAST_TREE = 0.022  # of the field, in the four largest pieces of vessel
_LEAST_JOINED = 0.45  # of the vessels, in those pieces
_DARK, _BRIGHT = 25, 215


class _Appearance(NamedTuple):
    typical: float  # the median contrast of a pixel with its neighbourhood
    sharpest: float  # the 95th percentile of that contrast
    even: bool  # in colour
    red: bool
    brightness: float

    @property
    def smooth(self) -> bool:
        return self.typical < 0.036 and self.sharpest < 0.17 and self.even


def _appearance(small: Array, part: Array, alone: bool = False) -> _Appearance:
    """Describe a part of the eye's survey. If it is taken `alone`, what lies beside it adds no contrast."""
    grey = cv2.transform(small, np.full((1, 3), 1 / 3))
    if alone:
        weight = part.astype(np.float32)
        around = cv2.GaussianBlur(grey * weight, (0, 0), 2)[part] / cv2.GaussianBlur(weight, (0, 0), 2)[part]
    else:
        around = cv2.GaussianBlur(grey, (0, 0), 2)[part]
    typical, sharpest = np.quantile(abs(grey[part] - around) / (around + 20), [0.5, 0.95])
    red, blue = (small[..., channel][part] / (3 * grey[part] + 30) for channel in (0, 2))
    even = bool(red.std() + blue.std() < 0.24)
    return _Appearance(typical, sharpest, even, bool(np.median(red - blue) > 0.04), float(np.median(grey[part])))


def _is_patchy_fundus(eye: Eye, inside: Array) -> bool:
    """Return whether a round field looks like a fundus between its pale patches, as one with atrophy does."""
    if has_corner(cv2.convexHull(cv2.findNonZero(eye.field))):
        return False
    green = eye.survey[..., 1].astype(np.uint8)
    level, _ = cv2.threshold(green[inside], 0, 255, cv2.THRESH_OTSU)
    pale = cv2.dilate((green > level).view(np.uint8), np.ones((3, 3), np.uint8))
    between = inside & (pale == 0)
    greenish = inside & (eye.survey[..., 1] > 1.1 * eye.survey[..., 0])  # sclera is white or yellow
    area = np.count_nonzero(inside)
    if np.count_nonzero(between) < area / 8 or np.count_nonzero(greenish) > area / 8:
        return False
    look = _appearance(eye.survey, between, alone=True)
    # The choroid's vessels show through a myopic retina, so it is less smooth than a healthy one.
    return look.typical < 0.05 and look.sharpest < 0.15 and look.even and look.red


def require_gradable(eye: Eye, planes: Array) -> float:
    """A retina is known by its looks, or failing that by a disc and one clear tree: any picture has lines in it.

    Returns the vessels' connectivity: the share of them that is in their four largest pieces.
    """
    not_a_retina = UnusablePhotoError("not a retina: it has neither the look of one nor a vessel tree")
    field = cv2.resize(eye.field, eye.survey.shape[:2])
    inside = cv2.erode(field, np.ones((9, 9), np.uint8), borderValue=(0,)) > 0
    if not inside.any():
        raise not_a_retina
    look = _appearance(eye.survey, inside)
    vessels, mask = planes[0], (planes[0] > THRESHOLD).view(np.uint8)
    pieces = np.sort(np.bincount(cv2.connectedComponents(mask)[1][mask.view(bool)]))
    tree = pieces[-4:].sum() / (np.count_nonzero(eye.field) / eye.field.size * mask.size)
    joined = pieces[-4:].sum() / max(pieces.sum(), 1)
    clear_tree = tree > 0.06 and joined > 0.88 and cv2.mean(vessels, mask)[0] > 0.79 and planes[3].max() > THRESHOLD
    # Without colour, it takes some vessels and a fine texture. Drawings and skies are flat between sharp edges.
    monochrome = look.smooth and look.sharpest < 7 * look.typical and tree > 0.01 and joined > _LEAST_JOINED
    black = look.brightness < _DARK / 3
    if not (clear_tree or (look.smooth and look.red) or monochrome or black):
        if _is_patchy_fundus(eye, inside):
            raise UngradableError("ungradable: too patchy, as with atrophy or glare, for the vessels to be traced")
        raise not_a_retina
    too_few_vessels = black or tree < _LEAST_TREE or joined < _LEAST_JOINED
    if too_few_vessels and (look.red or not _DARK <= look.brightness <= _BRIGHT):
        cause = "blurred or hazy"
        if look.brightness < _DARK:
            cause = "too dark"
        elif look.brightness > _BRIGHT:
            cause = "overexposed"
        raise UngradableError(f"ungradable: {cause}, so that too little of the vessel tree can be seen")
    if not look.red:
        raise UngradableError("ungradable: not in natural colour, so that arteries cannot be told from veins")
    return float(joined)

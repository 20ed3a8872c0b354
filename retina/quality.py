"""Whether a picture shows a retina, and well enough to grade. The limits come from the train splits."""

import cv2
import numpy as np

from .photo import Array, Eye, UngradableError, UnusablePhotoError
from .segmenter import THRESHOLD

_LEAST_TREE = 0.022  # of the field, in the four largest pieces of vessel
_DARK, _BRIGHT = 25, 215


def _appearance(eye: Eye) -> tuple[bool, bool, float]:
    """Whether it is as smooth and evenly coloured as a fundus, whether it is as red, and its brightness."""
    small = eye.survey
    inside = cv2.erode(cv2.resize(eye.field, small.shape[:2]), np.ones((9, 9), np.uint8), borderValue=(0,)) > 0
    if not inside.any():
        return False, False, 0
    grey = cv2.transform(small, np.full((1, 3), 1 / 3))
    around = cv2.GaussianBlur(grey, (0, 0), 2)[inside]
    typical, sharpest = np.quantile(abs(grey[inside] - around) / (around + 20), [0.5, 0.95])
    red, blue = (small[..., channel][inside] / (3 * grey[inside] + 30) for channel in (0, 2))
    smooth = typical < 0.036 and sharpest < 0.17 and red.std() + blue.std() < 0.24
    return bool(smooth), bool(np.median(red - blue) > 0.04), float(np.median(grey[inside]))


def require_gradable(eye: Eye, planes: Array) -> float:
    """A retina is known by its looks, or failing that by a disc and one clear tree: any picture has lines in it.

    Returns the vessels' connectivity: the share of them that is in their four largest pieces.
    """
    smooth, red, brightness = _appearance(eye)
    vessels, mask = planes[0], (planes[0] > THRESHOLD).view(np.uint8)
    pieces = np.sort(np.bincount(cv2.connectedComponents(mask)[1][mask.view(bool)]))
    tree = pieces[-4:].sum() / (np.count_nonzero(eye.field) / eye.field.size * mask.size)
    joined = pieces[-4:].sum() / max(pieces.sum(), 1)
    clear_tree = tree > 0.06 and joined > 0.88 and cv2.mean(vessels, mask)[0] > 0.79 and planes[3].max() > THRESHOLD
    if not (clear_tree or (smooth and red) or brightness < _DARK / 3):
        raise UnusablePhotoError("not a retina: it has neither the look of one nor a vessel tree")
    if brightness < _DARK / 3 or tree < _LEAST_TREE or joined < 0.45:
        cause = "too dark" if brightness < _DARK else "overexposed" if brightness > _BRIGHT else "blurred or hazy"
        raise UngradableError(f"ungradable: {cause}, so that too little of the vessel tree can be seen")
    if not red:
        raise UngradableError("ungradable: not in natural colour, so that arteries cannot be told from veins")
    return float(joined)

"""Finds the field of view: the lit circle in a photograph, which may itself lie in frames or on a page.

The search runs on a thumbnail a few hundred pixels wide. Outlines are convex polygons in OpenCV's form.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_THUMBNAIL_SIDE = 256  # pixels, at least
_SMALL_FIELD_FRACTION = 0.45  # of the long side; a narrower field is searched for again, at a finer scale
_MIN_FIELD_WIDTH = 128  # pixels of the photograph, for a field that is under a twentieth of its area
_CORNER_GAP = 0.06  # of the width, from a field to the corners of its bounding box; a whole circle leaves 0.21
_MIN_SOLIDITY = 0.97  # share of its outline that a field fills; a camera's notch costs about 0.01
_MAX_FRAMES = 8
_FLOOD_TOLERANCES = (3, 6, 12, 24)  # grey levels by which a uniform region may vary


def _polygon_mask(outline: Array, shape: tuple[int, ...]) -> Array:
    return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), outline, (1,))


def _without_thin_parts(mask: Array) -> Array:
    """Remove captions, lines and notches."""
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))


def _median(plane: Array) -> float:
    """Return the median of 8-bit values. Counting them is several times faster than NumPy's partial sort."""
    below = cv2.calcHist([plane], [0], None, [256], [0, 256]).cumsum()
    return float(np.searchsorted(below, [(plane.size + 1) // 2, plane.size // 2 + 1]).mean())


def _subsample(step: int, rgb: Array) -> Array:
    """Return the middle pixel of each square of `step` pixels."""
    rows = rgb[step // 2 :: step]
    return np.take(rows, np.arange(step // 2, rgb.shape[1], step), axis=1)


def _foreground_contour(thumbnail: Array, within: Array | None = None) -> Array | None:
    """Return the contour of the largest area that differs from the corners. Surrounds are black, grey or white."""
    height, width = thumbnail.shape[:2]
    inset = min(height, width) // 50
    surround = np.median(thumbnail[np.ix_([inset, -inset - 1], [inset, -inset - 1])], axis=(0, 1))
    red, green, blue = cv2.split(cv2.absdiff(thumbnail, np.array([*surround, 0.0])))
    contrast = cv2.max(cv2.max(red, green), blue)
    centre = contrast[height // 4 : height - height // 4, width // 4 : width - width // 4]
    inside: Array = (contrast > max(4, 0.17 * _median(centre))).view(np.uint8)
    if within is not None:
        # Opening alone would keep the thin remains of a frame, where they run along the thumbnail's own edge.
        inside &= within
        inside = cv2.morphologyEx(inside, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8), borderValue=(0,))
    contours, _ = cv2.findContours(_without_thin_parts(inside), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea) if contours else None


def has_square_corner(outline: Array) -> bool:
    """Return whether a convex outline reaches into a corner of its bounding box, as no field of view does."""
    box = cv2.minAreaRect(outline)
    gap = min(-cv2.pointPolygonTest(outline, corner, True) for corner in cv2.boxPoints(box).tolist())
    return gap <= _CORNER_GAP * max(box[1])


def _is_round(contour: Array) -> bool:
    """Return whether a contour could be a circle, perhaps with straight cuts, and with nothing attached."""
    outline = cv2.convexHull(contour)
    return cv2.contourArea(contour) >= _MIN_SOLIDITY * cv2.contourArea(outline) and not has_square_corner(outline)


def _uniform_region(thumbnail: Array, seed: tuple[int, int]) -> Array | None:
    """Return the area of one colour about a point, if it ends at a sharp edge. A retina's colours change gradually."""
    flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8
    previous = 0
    for tolerance in _FLOOD_TOLERANCES:
        mask = np.zeros((thumbnail.shape[0] + 2, thumbnail.shape[1] + 2), np.uint8)
        area = cv2.floodFill(thumbnail, mask, seed, (0,), (tolerance,) * 3, (tolerance,) * 3, flags)[0]
        if previous > 25 and area < 1.2 * previous:
            return mask[1:-1, 1:-1]
        previous = area
    return None


def _extremities(outline: Array) -> list[tuple[int, int]]:
    """Return points just inside an outline, where it reaches furthest in each of eight directions."""
    points = outline[:, 0]
    directions = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)])
    furthest = points[np.argmax(directions @ points.T, axis=1)]
    inward = np.sign(points.mean(axis=0) - furthest).astype(int)
    low = points.min(axis=0)
    high = points.max(axis=0)
    # The deeper points are past the blur of an edge, and the shallow ones still within a thin frame.
    return [(x, y) for depth in (4, 1) for x, y in np.clip(furthest + depth * inward, low, high).tolist()]


def _inside_frames(thumbnail: Array) -> Array | None:
    """Remove pages, frames, labels and surrounds from the outside in, and return the outline of what is left."""
    height, width = thumbnail.shape[:2]
    remaining = np.ones((height, width), np.uint8)
    outline = np.array([[[0, 0]], [[width - 1, 0]], [[width - 1, height - 1]], [[0, height - 1]]], np.int32)
    for _ in range(_MAX_FRAMES):
        area_before = np.count_nonzero(remaining)
        for x, y in _extremities(outline):
            if not remaining[y, x]:
                continue
            region = _uniform_region(thumbnail, (x, y))
            if region is not None:
                remaining[region > 0] = 0
        if np.count_nonzero(remaining) == area_before:
            break
        remaining = _without_thin_parts(remaining)
        count, components, statistics, _ = cv2.connectedComponentsWithStats(remaining)
        if count == 1:
            return None
        largest = (components == 1 + np.argmax(statistics[1:, cv2.CC_STAT_AREA])).view(np.uint8)
        (contour,), _ = cv2.findContours(largest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        outline = cv2.convexHull(contour)
        if _is_round(contour) and np.count_nonzero(largest) > 0.9 * cv2.contourArea(contour):  # not a ring
            break
    return outline


def _framed_contour(thumbnail: Array) -> Array | None:
    """Return the field's contour in what is left of the thumbnail without its frames."""
    picture = _inside_frames(thumbnail)
    if picture is None:
        return None
    left, top, width, height = cv2.boundingRect(picture)
    window = np.s_[top : top + height, left : left + width]
    contour = _foreground_contour(thumbnail[window], _polygon_mask(picture, thumbnail.shape)[window])
    return picture if contour is None else contour + np.array([left, top], np.int32)


def _thumbnail_outline(thumbnail: Array) -> Array | None:
    contour = _foreground_contour(thumbnail)
    if contour is None or not _is_round(contour):
        framed = _framed_contour(thumbnail)
        if contour is None or (framed is not None and _includes_frame(contour, framed)):
            contour = framed
    return None if contour is None else cv2.convexHull(contour)


def _includes_frame(contour: Array, framed: Array) -> bool:
    """Return whether `contour` is `framed` and something more. A dark eye's contour is ragged without any frame."""
    outline = cv2.convexHull(contour)
    if has_square_corner(outline):
        return True
    share = cv2.contourArea(framed) / cv2.contourArea(outline)
    return _is_round(framed) and 0.5 < share < 0.99


def _coarse_outline(rgb: Array, side: int = _THUMBNAIL_SIDE) -> tuple[Array | None, int]:
    """Return the outline's corners in the photograph's pixels, and the thumbnail's sampling step."""
    step = max(1, min(max(rgb.shape[:2]) // side, *rgb.shape[:2]))
    thumbnail = cv2.medianBlur(_subsample(step, rgb) if step > 1 else rgb, 3)
    outline = _thumbnail_outline(thumbnail) if min(thumbnail.shape[:2]) >= 10 else None
    if outline is None or cv2.contourArea(outline) < 100:
        return None, step
    return outline[:, 0] * step + step // 2, step


def field_fraction(rgb: Array) -> float:
    """Return roughly how much of the picture's long side the field of view spans, or 1 if there is no field."""
    long_side = max(rgb.shape[:2])
    outline, _ = _coarse_outline(rgb, _THUMBNAIL_SIDE // 4)
    if outline is None or np.ptp(outline, axis=0).max() < _SMALL_FIELD_FRACTION * long_side:
        outline, _ = _coarse_outline(rgb)
    return 1.0 if outline is None else float(np.ptp(outline, axis=0).max() / long_side)


def field_outline(rgb: Array) -> Array | None:
    """Return the x and y of the corners of the field of view's convex outline, or None if there is none."""
    outline, step = _coarse_outline(rgb)
    if outline is None:
        return None
    height, width = rgb.shape[:2]
    across = np.ptp(outline, axis=0).max()
    if across < _MIN_FIELD_WIDTH and cv2.contourArea(outline) < 0.05 * height * width:
        return None
    if across < _SMALL_FIELD_FRACTION * max(height, width):
        margin = 2 * step + across // 5  # the first search may have missed an edge of the field
        left, top = np.maximum(outline.min(axis=0) - margin, 0)
        right, bottom = outline.max(axis=0) + margin
        closer, _ = _coarse_outline(rgb[top:bottom, left:right])
        if closer is not None:
            outline = closer + np.array([left, top], np.int32)
    return outline

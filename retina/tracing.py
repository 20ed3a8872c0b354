"""The segmenter's probabilities as smooth centrelines with sub-pixel widths. Units are pixels of the eye."""

import cv2
import numpy as np
from scipy.sparse import csgraph

from .centrelines import adjacency, trace
from .photo import Array, UngradableError
from .segmenter import THRESHOLD

_SAME_NODE = 5  # forks joined by fewer pixels are one crossing
_STEP = 0.5
_ACROSS = np.outer([-1, 1], np.arange(_STEP / 2, 10, _STEP)).ravel().astype(np.float32)  # outwards, on each side
_LEAST_DISC = 200  # pixels
_DISC_MARGIN = 7  # pixels; the segmenter may end a disc this far short of an edge that cuts it
_ALL = slice(None)

Points = Array | slice


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.maximum(np.hypot(vectors[..., :1], vectors[..., 1:]), np.float32(1e-6))
    return unit


def disc_outline(plane: Array) -> Array | None:
    """The convex outline of the largest patch. Vessels cut notches in a disc, and exudates make smaller patches."""
    contours, _ = cv2.findContours((plane > THRESHOLD).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.convexHull(max(contours, key=cv2.contourArea)) if contours else None


def _disc(outline: Array | None) -> Array:
    if outline is None or (moments := cv2.moments(outline))["m00"] < _LEAST_DISC:
        return np.empty(0, np.float32)
    area = moments["m00"]
    # The outline runs through the centres of the outermost pixels, half a pixel inside the edge.
    return np.array([moments["m10"] / area, moments["m01"] / area, np.sqrt(area / np.pi) + 0.5], np.float32)


class Tracing:
    """All runs' points share one array, so that every measure is a few vector operations.

    By point: `run` and `xy`. By run: `tips` (its first and last points), `length`, `radius`,
    `tortuosity`, `artery`, `nodes`, and `outward`, the direction in which it leaves each node.
    """

    def __init__(self, planes: Array) -> None:
        vessels, arteries, veins, disc = self._planes = planes
        self.mask = vessels > THRESHOLD
        runs = trace(self.mask)
        self.tips = tips = np.column_stack([runs.first, runs.last])
        short = runs.last - runs.first < _SAME_NODE
        if short.all():
            raise UngradableError("ungradable: no vessels can be seen")
        self.segments = np.flatnonzero(~short)
        self.skeleton = runs.xy
        self._disc_outline = disc_outline(disc)
        self.disc = _disc(self._disc_outline)
        self.run = np.repeat(np.arange(len(tips)), runs.last - runs.first + 1)
        at = np.arange(len(self.run))
        low, high = runs.first[self.run], runs.last[self.run]
        from_end = np.minimum(at - low, high - at)
        self._weight = np.minimum(from_end, 6) ** 4 + 1  # a fork is wider than its branches, and of mixed kind
        # Pixel stairs overstate length by up to 8%. The window narrows towards the ends, which stay put.
        reach = np.minimum(from_end, 3)
        total = np.cumsum(np.concatenate([[[0, 0]], runs.xy[runs.pixels]]), axis=0)
        self.xy = xy = ((total[at + reach + 1] - total[at - reach]) / (2 * reach + 1)[:, None]).astype(np.float32)
        self._tangent = _unit(xy[np.minimum(at + 2, high)] - xy[np.maximum(at - 2, low)])
        self.length = np.bincount(self.run, np.hypot(*(xy - xy[np.maximum(at - 1, low)]).T))
        self.tortuosity = np.maximum(self.length / np.maximum(np.hypot(*(xy[runs.first] - xy[runs.last]).T), 1), 1)
        self.radius = self._mean(self._profile().sum(axis=0)) / 2
        artery, vein = (
            self._mean(self._sample(plane, np.zeros(1, np.float32))[0]) + 1e-3 for plane in (arteries, veins)
        )
        self.artery = artery / (artery + vein)
        _, node = csgraph.connected_components(adjacency(runs.pixels[tips[short]], len(runs.xy)), directed=False)
        self.nodes = node[runs.pixels[tips]]
        # A fork pulls its centrelines aside, so their directions are read a little way off.
        near, far = (tips + np.minimum(np.diff(tips) // part, most) * (1, -1) for part, most in ((3, 4), (1, 16)))
        self.outward = _unit(xy[far] - xy[near])

    def whole_disc(self, field: Array) -> Array:
        """Return `disc`, or nothing if the edge of the field of view cuts it, as its centre and size are then wrong."""
        if self._disc_outline is None:
            return self.disc
        contours, _ = cv2.findContours(field, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        edge = max(contours, key=cv2.contourArea)
        margin = min(cv2.pointPolygonTest(edge, point, True) for point in self._disc_outline[:, 0].tolist())
        return self.disc if margin >= _DISC_MARGIN - 1 else self.disc[:0]  # the contour is a pixel inside the edge

    def _mean(self, values: Array, points: Points = _ALL) -> Array:
        """By run, of values at these points."""
        run, weight, runs = self.run[points], self._weight[points], len(self.tips)
        return np.bincount(run, values * weight, runs) / np.maximum(np.bincount(run, weight, runs), 1)

    def _sample(self, plane: Array, offsets: Array, points: Points = _ALL) -> Array:
        """The plane at each point, in a row for each offset across the vessel."""
        xy, tangent, across = self.xy[points], self._tangent[points], offsets[:, None]
        x, y = xy[:, 0] - tangent[:, 1] * across, xy[:, 1] + tangent[:, 0] * across
        parts = (np.s_[:, start : start + 2**14] for start in range(0, len(xy), 2**14))  # OpenCV allows 32,766
        return np.hstack([cv2.remap(plane, x[part], y[part], cv2.INTER_LINEAR) for part in parts])

    def _profile(self, points: Points = _ALL) -> Array:
        """The width that each step across the vessel adds. Their sum is sub-pixel, where a mask's width is whole."""
        profile = self._sample(self._planes[0], _ACROSS, points)
        # The centreline may be a pixel off the ridge. Past that, a rise is a neighbouring vessel.
        for side in np.split(profile, 2):
            for row in range(3, len(side)):
                np.minimum(side[row], side[row - 1], out=side[row])
        return profile * _STEP

    def widths_by_kind(self, points: Array) -> tuple[Array, Array]:
        """By run, over these points: how much of its width is artery, and how much vein.

        The two often run side by side as one, and to give all that width to either would make AVR jump.
        """
        profile = self._profile(points)
        artery, vein = (self._sample(plane, _ACROSS, points) + 1e-3 for plane in self._planes[1:3])
        share = (2 * artery / (artery + vein) - 0.5).clip(0, 1)
        return self._mean((profile * share).sum(0), points), self._mean((profile * (1 - share)).sum(0), points)

    def evenly(self, runs: Array, count: int) -> Array:
        """Evenly spaced points along each of these runs."""
        at = np.linspace(self.tips[runs, 0], self.tips[runs, 1], count, axis=1)
        return np.stack([np.interp(at, np.arange(len(self.xy)), axis) for axis in self.xy.T], -1)

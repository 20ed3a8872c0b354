"""Traces the segmenter's probabilities into smooth centrelines with sub-pixel widths, in pixels of the eye."""

import cv2
import numpy as np
from scipy.sparse import csgraph

from .centrelines import adjacency, trace
from .photo import Array, UngradableError
from .segmenter import THRESHOLD

_MIN_SEGMENT_PIXELS = 5  # forks joined by fewer pixels are one crossing
_PROFILE_STEP = 0.5
# A vessel's profile is sampled outwards from its centreline, first on one side and then on the other.
_PROFILE_OFFSETS = np.outer([-1, 1], np.arange(_PROFILE_STEP / 2, 10, _PROFILE_STEP)).ravel().astype(np.float32)
_MIN_DISC_AREA = 200  # pixels
_DISC_MARGIN = 7  # pixels; the segmenter may end a disc this far short of an edge that cuts it
_ALL = slice(None)

Points = Array | slice


def _unit_vectors(vectors: Array) -> Array:
    unit: Array = vectors / np.maximum(np.hypot(vectors[..., :1], vectors[..., 1:]), np.float32(1e-6))
    return unit


def disc_outline(plane: Array) -> Array | None:
    """Return the convex outline of the largest patch. Vessels notch a disc, and exudates make smaller patches."""
    contours, _ = cv2.findContours((plane > THRESHOLD).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.convexHull(max(contours, key=cv2.contourArea)) if contours else None


def _disc_circle(outline: Array | None) -> Array:
    """Return the x, y and radius of the disc, or an empty array if the outline is missing or too small."""
    if outline is None:
        return np.empty(0, np.float32)
    moments = cv2.moments(outline)
    area = moments["m00"]
    if area < _MIN_DISC_AREA:
        return np.empty(0, np.float32)
    # The outline runs through the centres of the outermost pixels, half a pixel inside the edge.
    return np.array([moments["m10"] / area, moments["m01"] / area, np.sqrt(area / np.pi) + 0.5], np.float32)


class Tracing:
    """The measured branches of the vessel skeleton. All their points share one array, so each measure is vectorised.

    `xy` and `branch` have a row for each point. These have a row for each branch: `tips` (its first and last points),
    `length`, `radius`, `tortuosity`, `artery`, `nodes`, and `outward` (the direction in which it leaves each node).
    `segments` lists the branches that are long enough to be more than a part of a crossing.
    """

    def __init__(self, probabilities: Array) -> None:
        self._probabilities = probabilities
        vessels, arteries, veins, disc = probabilities
        self.mask = vessels > THRESHOLD
        branches = trace(self.mask)
        tips = np.column_stack([branches.first, branches.last])
        self.tips = tips
        short = branches.last - branches.first < _MIN_SEGMENT_PIXELS
        if short.all():
            raise UngradableError("ungradable: no vessels can be seen")
        self.segments = np.flatnonzero(~short)
        self.skeleton = branches.xy
        self._disc_outline = disc_outline(disc)
        self.disc = _disc_circle(self._disc_outline)
        self.branch = np.repeat(np.arange(len(tips)), branches.last - branches.first + 1)
        index = np.arange(len(self.branch))
        low = branches.first[self.branch]
        high = branches.last[self.branch]
        from_end = np.minimum(index - low, high - index)
        self._weight = np.minimum(from_end, 6) ** 4 + 1  # a fork is wider than its branches, and of mixed kind
        # A staircase of pixels overstates length by up to 8%, so it is smoothed by a moving average. The window
        # narrows towards the ends, which stay where they are.
        half_window = np.minimum(from_end, 3)
        total = np.cumsum(np.concatenate([[[0, 0]], branches.xy[branches.pixels]]), axis=0)
        window_sum = total[index + half_window + 1] - total[index - half_window]
        xy = (window_sum / (2 * half_window + 1)[:, None]).astype(np.float32)
        self.xy = xy
        self._tangent = _unit_vectors(xy[np.minimum(index + 2, high)] - xy[np.maximum(index - 2, low)])

        self.length = np.bincount(self.branch, np.hypot(*(xy - xy[np.maximum(index - 1, low)]).T))
        chord = np.hypot(*(xy[branches.first] - xy[branches.last]).T)
        self.tortuosity = np.maximum(self.length / np.maximum(chord, 1), 1)
        self.radius = self._branch_mean(self._profile().sum(axis=0)) / 2
        on_centreline = np.zeros(1, np.float32)
        artery = self._branch_mean(self._sample(arteries, on_centreline)[0]) + 1e-3
        vein = self._branch_mean(self._sample(veins, on_centreline)[0]) + 1e-3
        self.artery = artery / (artery + vein)

        crossings = adjacency(branches.pixels[tips[short]], len(branches.xy))
        _, node = csgraph.connected_components(crossings, directed=False)
        self.nodes = node[branches.pixels[tips]]
        # A fork pulls its centrelines aside, so their directions are read a little way off.
        near = tips + np.minimum(np.diff(tips) // 3, 4) * (1, -1)
        far = tips + np.minimum(np.diff(tips), 16) * (1, -1)
        self.outward = _unit_vectors(xy[far] - xy[near])

    def whole_disc(self, field: Array) -> Array:
        """Return `disc`, or nothing if the edge of the field of view cuts it, as its centre and size are then wrong."""
        if self._disc_outline is None:
            return self.disc
        contours, _ = cv2.findContours(field, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        edge = max(contours, key=cv2.contourArea)
        margin = min(cv2.pointPolygonTest(edge, point, True) for point in self._disc_outline[:, 0].tolist())
        return self.disc if margin >= _DISC_MARGIN - 1 else self.disc[:0]  # the contour is a pixel inside the edge

    def _branch_mean(self, values: Array, points: Points = _ALL) -> Array:
        """Return each branch's weighted mean of the values at these points."""
        branch = self.branch[points]
        weight = self._weight[points]
        count = len(self.tips)
        return np.bincount(branch, values * weight, count) / np.maximum(np.bincount(branch, weight, count), 1)

    def _sample(self, plane: Array, offsets: Array, points: Points = _ALL) -> Array:
        """Interpolate the plane at each point, and return a row for each offset across the vessel."""
        xy = self.xy[points]
        tangent = self._tangent[points]
        across = offsets[:, None]
        x = xy[:, 0] - tangent[:, 1] * across
        y = xy[:, 1] + tangent[:, 0] * across
        parts = (np.s_[:, start : start + 2**14] for start in range(0, len(xy), 2**14))  # OpenCV allows 32,766
        return np.hstack([cv2.remap(plane, x[part], y[part], cv2.INTER_LINEAR) for part in parts])

    def _profile(self, points: Points = _ALL) -> Array:
        """Return the width that each step across the vessel adds. Unlike a mask's width, their sum is sub-pixel."""
        profile = self._sample(self._probabilities[0], _PROFILE_OFFSETS, points)
        # The centreline may be a pixel off the ridge. Past that, a rise is a neighbouring vessel.
        for side in np.split(profile, 2):
            for row in range(3, len(side)):
                np.minimum(side[row], side[row - 1], out=side[row])
        return profile * _PROFILE_STEP

    def widths_by_kind(self, points: Array) -> tuple[Array, Array]:
        """Return how much of each branch's width is artery, and how much is vein, over these points.

        The two often run side by side as one, and to give all that width to either would make AVR jump.
        """
        profile = self._profile(points)
        artery, vein = (self._sample(plane, _PROFILE_OFFSETS, points) + 1e-3 for plane in self._probabilities[1:3])
        artery_fraction = (2 * artery / (artery + vein) - 0.5).clip(0, 1)
        artery_width = self._branch_mean((profile * artery_fraction).sum(0), points)
        vein_width = self._branch_mean((profile * (1 - artery_fraction)).sum(0), points)
        return artery_width, vein_width

    def resample(self, branches: Array, count: int) -> Array:
        """Return `count` evenly spaced points along each of these branches."""
        index = np.linspace(self.tips[branches, 0], self.tips[branches, 1], count, axis=1)
        return np.stack([np.interp(index, np.arange(len(self.xy)), axis) for axis in self.xy.T], -1)

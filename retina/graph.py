"""The vessel graph: forks and ends as nodes, measured vessel segments as edges. Units are pixels of the eye."""

from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np
from scipy.sparse import csgraph

from .centrelines import Runs, adjacency, trace
from .photo import SIZE, Array, UnusablePhotoError
from .segmenter import THRESHOLD

ATTRIBUTES = ("radius", "angle", "length", "tortuosity")
MAX_SEGMENTS = 320  # the longest are kept; this bounds the upload
PATH_POINTS = 8
_SAME_NODE = 5  # forks joined by fewer pixels are one crossing
_REACH = np.arange(0, 12, 0.5, dtype=np.float32)  # how far across a vessel its profile is read
_WIDTHS = {"ends": (2,), "path": (PATH_POINTS, 2)}


@dataclass(frozen=True)
class VesselGraph:
    """Every array but `disc` has a row for each segment."""

    ends: Array  # its two nodes
    path: Array  # x, y of evenly spaced points on its centreline
    radius: Array
    angle: Array  # degrees that it turns from the widest segment it meets; 0 is straight on, or meeting none
    length: Array  # along the centreline
    tortuosity: Array  # length over chord
    artery: Array  # 1 for surely an artery, 0 for surely a vein
    disc: Array  # x, y and radius; empty when none was found

    def __len__(self) -> int:
        return len(self.ends)

    def columns(self) -> dict[str, list[Any]]:
        return {field.name: getattr(self, field.name).ravel().tolist() for field in fields(self)}

    @classmethod
    def from_columns(cls, source: object) -> "VesselGraph":
        """From anything that has `columns()` as attributes. It may come from a peer, so nothing is assumed."""
        columns = {field.name: np.array(getattr(source, field.name), np.float32) for field in fields(cls)}
        count, disc = len(columns["radius"]), columns["disc"]
        shapes = {name: (count, *_WIDTHS.get(name, ())) for name in columns if name != "disc"}
        if not (
            0 < count <= MAX_SEGMENTS
            and len(disc) in (0, 3)
            and all(columns[name].size == np.prod(shape) for name, shape in shapes.items())
            and all(((column >= 0) & (column <= SIZE**2)).all() for column in columns.values())
            and columns["ends"].max() < 2 * count
        ):
            raise UnusablePhotoError("the vessel graph is malformed")
        shaped = {name: columns[name].reshape(shape) for name, shape in shapes.items()}
        return cls(**shaped | {name: shaped[name].astype(np.int64) for name in _WIDTHS}, disc=disc)


class _Curves:
    """Smoothed centrelines, all in one array so that every measure is a few vector operations."""

    def __init__(self, runs: Runs) -> None:
        self.first, self.last = runs.first, runs.last
        self.run = np.repeat(np.arange(len(runs.first)), runs.last - runs.first + 1)
        at = np.arange(len(self.run))
        low, high = self.first[self.run], self.last[self.run]
        self.from_end = np.minimum(at - low, high - at)
        # Pixel stairs overstate length by up to 8%. The window narrows towards the ends, which stay put.
        reach = np.minimum(self.from_end, 3)
        total = np.cumsum(np.concatenate([[[0, 0]], runs.xy[runs.pixels]]), axis=0)
        self.xy = ((total[at + reach + 1] - total[at - reach]) / (2 * reach + 1)[:, None]).astype(np.float32)
        self.tangent = _unit(self.xy[np.minimum(at + 2, high)] - self.xy[np.maximum(at - 2, low)])
        self.length = np.bincount(self.run, np.hypot(*(self.xy - self.xy[np.maximum(at - 1, low)]).T))

    def mean(self, values: Array) -> Array:
        """By run. Points near an end hardly count, as a fork is wider than its branches and of mixed kind."""
        weight = np.minimum(self.from_end, 6) ** 4 + 1
        return np.bincount(self.run, values * weight) / np.bincount(self.run, weight)

    def sample(self, plane: Array, offsets: Array) -> Array:
        """The plane at each offset across the vessel, for each point."""
        x, y = self.xy[:, :1] - self.tangent[:, 1:] * offsets, self.xy[:, 1:] + self.tangent[:, :1] * offsets
        rows = range(0, len(x), 2**14)  # OpenCV's limit on a map's height is 32,766
        return np.concatenate([cv2.remap(plane, x[i : i + 2**14], y[i : i + 2**14], cv2.INTER_LINEAR) for i in rows])


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.maximum(np.hypot(vectors[..., :1], vectors[..., 1:]), np.float32(1e-6))
    return unit


def _radius(curves: _Curves, vessels: Array) -> Array:
    """Half the integral of probability across the vessel: sub-pixel, where a mask's width moves in whole pixels."""
    width = np.zeros(len(curves.xy))
    for side in (-1, 1):
        profile = curves.sample(vessels, side * (_REACH + 0.25))
        # The centreline may be a pixel off the ridge. Past that, a rise is a neighbouring vessel.
        width += 0.5 * (profile[:, :2].sum(axis=1) + np.minimum.accumulate(profile[:, 2:], axis=1).sum(axis=1))
    return curves.mean(width) / 2


def _angles(ends: Array, outward: Array, radius: Array) -> Array:
    """`outward` is the direction in which each segment leaves each of its two ends."""
    node, width, direction = ends.ravel(), np.repeat(radius, 2), outward.reshape(-1, 2)
    segment = np.arange(len(node)) // 2
    met = np.where((node[:, None] == node) & (segment[:, None] != segment), width, 0).reshape(len(ends), -1)
    own_end, widest = np.divmod(met.argmax(axis=1), len(node))
    cosine = -(outward[np.arange(len(ends)), own_end] * direction[widest]).sum(axis=1)
    return np.where(met.any(axis=1), np.degrees(np.arccos(np.clip(cosine, -1, 1))), 0)


def _disc(plane: Array) -> Array:
    contours, _ = cv2.findContours((plane > THRESHOLD).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(map(cv2.moments, contours), key=lambda moments: moments["m00"], default={"m00": 0})
    if (area := largest["m00"]) < 200:
        return np.empty(0, np.float32)
    return np.array([largest["m10"] / area, largest["m01"] / area, np.sqrt(area / np.pi)], np.float32)


def vessel_graph(planes: Array) -> VesselGraph:
    """Measure the segmenter's probabilities."""
    vessels, arteries, veins, disc = planes
    runs = trace(vessels > THRESHOLD)
    short = runs.last - runs.first < _SAME_NODE
    if short.all():
        raise UnusablePhotoError("no vessels were found")
    curves = _Curves(runs)
    tips = np.column_stack([runs.first, runs.last])
    _, node = csgraph.connected_components(adjacency(runs.pixels[tips[short]], len(runs.xy)), directed=False)
    kept = np.sort(np.argsort(np.where(short, np.inf, -curves.length))[: min(MAX_SEGMENTS, (~short).sum())])
    tips, length = tips[kept], curves.length[kept]
    ends = np.unique(node[runs.pixels[tips]], return_inverse=True)[1].reshape(-1, 2)
    # A fork pulls its centrelines aside, so their directions are read a little way off.
    near, far = (tips + np.minimum(np.diff(tips) // part, most) * (1, -1) for part, most in ((3, 4), (1, 16)))
    radius = _radius(curves, vessels)[kept]
    chord = np.hypot(*(curves.xy[tips[:, 0]] - curves.xy[tips[:, 1]]).T)
    artery, vein = (curves.mean(curves.sample(plane, _REACH[:1])[:, 0])[kept] + 1e-3 for plane in (arteries, veins))
    measures = {
        "radius": radius,
        "angle": _angles(ends, _unit(curves.xy[far] - curves.xy[near]), radius),
        "length": length,
        "tortuosity": np.maximum(length / np.maximum(chord, 1), 1),
        "artery": artery / (artery + vein),
    }
    spaced = np.linspace(tips[:, 0], tips[:, 1], PATH_POINTS, axis=1).round().astype(np.int64)
    path = curves.xy[spaced].round().astype(np.int64)
    return VesselGraph(ends, path, disc=_disc(disc), **{name: v.astype(np.float32) for name, v in measures.items()})

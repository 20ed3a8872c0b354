"""The vessel graph: forks and ends as nodes, measured vessel segments as edges. Units are pixels of the eye."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .photo import SIZE, Array, UnusablePhotoError
from .tracing import Tracing

ATTRIBUTES = ("radius", "angle", "length", "tortuosity")
MAX_SEGMENTS = 320  # the longest are kept; this bounds the upload
PATH_POINTS = 8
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

    def offsets(self) -> Array:
        """Of each segment's middle from the disc, or from the centre where none was found."""
        offsets: Array = self.path.mean(axis=1) - (self.disc[:2] if len(self.disc) else SIZE / 2)
        return offsets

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
            and columns["artery"].max() <= 1
        ):
            raise UnusablePhotoError("the vessel graph is malformed")
        shaped = {name: columns[name].reshape(shape) for name, shape in shapes.items()}
        return cls(**shaped | {name: shaped[name].astype(np.int64) for name in _WIDTHS}, disc=disc)


def _angles(ends: Array, outward: Array, radius: Array) -> Array:
    node, width, direction = ends.ravel(), np.repeat(radius, 2), outward.reshape(-1, 2)
    segment = np.arange(len(node)) // 2
    met = np.where((node[:, None] == node) & (segment[:, None] != segment), width, 0).reshape(len(ends), -1)
    own_end, widest = np.divmod(met.argmax(axis=1), len(node))
    cosine = -(outward[np.arange(len(ends)), own_end] * direction[widest]).sum(axis=1)
    return np.where(met.any(axis=1), np.degrees(np.arccos(np.clip(cosine, -1, 1))), 0)


def vessel_graph(tracing: Tracing) -> VesselGraph:
    kept = np.sort(tracing.segments[np.argsort(-tracing.length[tracing.segments])[:MAX_SEGMENTS]])
    ends = np.unique(tracing.nodes[kept], return_inverse=True)[1].reshape(-1, 2).astype(np.int16)
    radius, length, tortuosity, artery = (
        measure[kept].astype(np.float32)
        for measure in (tracing.radius, tracing.length, tracing.tortuosity, tracing.artery)
    )
    angle = _angles(ends, tracing.outward[kept], radius).astype(np.float32)
    path = tracing.evenly(kept, PATH_POINTS).round().astype(np.int64)
    return VesselGraph(ends.astype(np.int64), path, radius, angle, length, tortuosity, artery, tracing.disc)

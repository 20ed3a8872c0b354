"""The vessel graph: forks and ends as nodes, measured vessel segments as edges. Units are pixels of the eye."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .photo import SIZE, Array, UnusablePhotoError
from .tracing import Tracing

ATTRIBUTES = ("radius", "angle", "length", "tortuosity")
MAX_SEGMENTS = 320  # the longest are kept; this bounds the upload
PATH_POINTS = 8
_ROW_SHAPES = {"ends": (2,), "path": (PATH_POINTS, 2)}


@dataclass(frozen=True)
class VesselGraph:
    """The vessel segments of one eye. Every array but `disc` has a row for each segment."""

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
        """Return the offset of each segment's middle from the disc, or from the centre if no disc was found."""
        origin = self.disc[:2] if len(self.disc) else SIZE / 2
        offsets: Array = self.path.mean(axis=1) - origin
        return offsets

    def columns(self) -> dict[str, list[Any]]:
        """Return each array as a flat list, as the wire format holds it."""
        return {field.name: getattr(self, field.name).ravel().tolist() for field in fields(self)}

    @classmethod
    def from_columns(cls, source: object) -> "VesselGraph":
        """Build a graph from an object with `columns()` as attributes. It may come from a peer, so it is validated."""
        columns = {field.name: np.array(getattr(source, field.name), np.float32) for field in fields(cls)}
        count = len(columns["radius"])
        disc = columns["disc"]
        shapes = {name: (count, *_ROW_SHAPES.get(name, ())) for name in columns if name != "disc"}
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
        for name in _ROW_SHAPES:
            shaped[name] = shaped[name].astype(np.int64)
        return cls(**shaped, disc=disc)


def _angles(ends: Array, outward: Array, radius: Array) -> Array:
    """Return the degrees by which each segment turns from the widest segment that it meets."""
    node = ends.ravel()
    width = np.repeat(radius, 2)
    direction = outward.reshape(-1, 2)
    segment = np.arange(len(node)) // 2
    meets = (node[:, None] == node) & (segment[:, None] != segment)
    met = np.where(meets, width, 0).reshape(len(ends), -1)
    own_end, widest = np.divmod(met.argmax(axis=1), len(node))
    cosine = -(outward[np.arange(len(ends)), own_end] * direction[widest]).sum(axis=1)
    return np.where(met.any(axis=1), np.degrees(np.arccos(np.clip(cosine, -1, 1))), 0)


def vessel_graph(tracing: Tracing) -> VesselGraph:
    """Return the graph of the MAX_SEGMENTS longest segments."""
    kept = np.sort(tracing.segments[np.argsort(-tracing.length[tracing.segments])[:MAX_SEGMENTS]])
    ends = np.unique(tracing.nodes[kept], return_inverse=True)[1].reshape(-1, 2).astype(np.int16)
    radius = tracing.radius[kept].astype(np.float32)
    length = tracing.length[kept].astype(np.float32)
    tortuosity = tracing.tortuosity[kept].astype(np.float32)
    artery = tracing.artery[kept].astype(np.float32)
    angle = _angles(ends, tracing.outward[kept], radius).astype(np.float32)
    path = tracing.resample(kept, PATH_POINTS).round().astype(np.int64)
    return VesselGraph(ends.astype(np.int64), path, radius, angle, length, tortuosity, artery, tracing.disc)

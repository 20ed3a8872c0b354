"""The features of a vessel graph from which PaVSCM tells a plausible segmentation from a corrupted one."""

import numpy as np
from scipy.sparse import csgraph

from ...retina.centrelines import adjacency
from ...retina.graph import VesselGraph
from ...retina.photo import Array

ANATOMY_FEATURES = (
    "length in large components",
    "length in small components",
    "loose ends",
    "loops",
    "tapering",
    "calibre changes",
    "artery/vein consistency",
    "artery/vein confidence",
    "artery/vein imbalance",
    "implausible AVR",
)
# These are pixels of vessel in a connected component.
_LARGE_COMPONENT = 250
_SMALL_COMPONENT = 40
_POSSIBLE_AVR = (0.4, 1.2)  # far wider than the normal 0.66 to 0.75: disease is no fault of the segmentation


def anatomy_features(graph: VesselGraph) -> Array:
    """Return a value for each of ANATOMY_FEATURES, scaled to about one."""
    count = graph.ends.max() + 1
    length = graph.length + 1e-3
    radius = graph.radius + 1e-3
    artery = graph.artery
    component_count, component = csgraph.connected_components(adjacency(graph.ends, count), directed=False)
    size = np.bincount(component[graph.ends[:, 0]], length, component_count)[component[graph.ends[:, 0]]]
    node = graph.ends.ravel()
    degree = np.bincount(node)
    # Find the pairs of segments that meet, and put the one nearer the disc first.
    order = np.argsort(node)
    meeting = [
        np.column_stack([order[:-gap], order[gap:]])[node[order[:-gap]] == node[order[gap:]]]
        for gap in range(1, degree.max())
    ]
    pairs = np.concatenate([np.empty((0, 2), int), *meeting]) // 2
    distance = np.hypot(*graph.offsets().T) - 1e-3 * radius  # the wider segment wins a tie
    near, far = np.where(np.diff(distance[pairs]) > 0, pairs, pairs[:, ::-1]).T
    same_kind = (artery[near] > 0.5) == (artery[far] > 0.5)
    growth = np.log(radius[far] / radius[near])[same_kind]
    widest = [np.sort(radius * selected)[-12:].mean() + 1e-3 for selected in (artery > 0.5, artery <= 0.5)]
    avr = np.clip(widest[0] / widest[1], 0.1, 3)
    length_weight = length / length.sum()
    values = (
        length_weight @ (size > _LARGE_COMPONENT) * 4 - 3,
        length_weight @ (size < _SMALL_COMPONENT) * 15,
        np.log(((degree == 1).sum() + 1) / length.sum() * 60) * 3,
        (len(graph) - count + component_count) / len(graph) * 10,
        (growth < 0).sum() / (len(growth) + 1) * 8 - 5,
        abs(growth).sum() / (len(growth) + 1) * 8 - 2.5,
        same_kind.sum() / (len(same_kind) + 1) * 8 - 5.5,
        length_weight @ abs(2 * artery - 1) * 8 - 6,
        abs(length_weight @ artery - 0.48) * 8,
        abs(avr - np.clip(avr, *_POSSIBLE_AVR)) * 5,
    )
    return np.clip(np.array(values, np.float32), -6, 6)

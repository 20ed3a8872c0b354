"""What PaVSCM reads in a vessel graph to tell a sound segmentation from a broken one."""

import numpy as np
from scipy.sparse import csgraph

from ...retina.centrelines import adjacency
from ...retina.graph import VesselGraph
from ...retina.photo import Array

SIGNS = (
    "in trees",
    "in scraps",
    "loose ends",
    "loops",
    "tapering",
    "bulges",
    "one kind",
    "sure of kind",
    "arteries",
    "avr",
)
_TREE, _SCRAP = 250, 40  # pixels of vessel in a connected piece
_POSSIBLE_AVR = (0.4, 1.2)  # far wider than the normal 0.66 to 0.75: disease is no fault of the segmentation


def signs(graph: VesselGraph) -> Array:
    """Each of SIGNS, scaled to about one."""
    count, length, radius, artery = graph.ends.max() + 1, graph.length + 1e-3, graph.radius + 1e-3, graph.artery
    pieces, piece = csgraph.connected_components(adjacency(graph.ends, count), directed=False)
    size = np.bincount(piece[graph.ends[:, 0]], length, pieces)[piece[graph.ends[:, 0]]]
    node = graph.ends.ravel()
    degree = np.bincount(node)
    # Pairs of segments that meet, the one nearer the disc first.
    order = np.argsort(node)
    meeting = [
        np.column_stack([order[:-gap], order[gap:]])[node[order[:-gap]] == node[order[gap:]]]
        for gap in range(1, degree.max())
    ]
    pairs = np.concatenate([np.empty((0, 2), int), *meeting]) // 2
    distance = np.hypot(*graph.offsets().T) - 1e-3 * radius  # at one distance, the wider
    near, far = np.where(np.diff(distance[pairs]) > 0, pairs, pairs[:, ::-1]).T
    alike = (artery[near] > 0.5) == (artery[far] > 0.5)
    growth = np.log(radius[far] / radius[near])[alike]
    widest = [np.sort(radius * among)[-12:].mean() + 1e-3 for among in (artery > 0.5, artery <= 0.5)]
    avr = np.clip(widest[0] / widest[1], 0.1, 3)
    share = length / length.sum()
    values = (
        share @ (size > _TREE) * 4 - 3,
        share @ (size < _SCRAP) * 15,
        np.log(((degree == 1).sum() + 1) / length.sum() * 60) * 3,
        (len(graph) - count + pieces) / len(graph) * 10,
        (growth < 0).sum() / (len(growth) + 1) * 8 - 5,
        abs(growth).sum() / (len(growth) + 1) * 8 - 2.5,
        alike.sum() / (len(alike) + 1) * 8 - 5.5,
        share @ abs(2 * artery - 1) * 8 - 6,
        abs(share @ artery - 0.48) * 8,
        abs(avr - np.clip(avr, *_POSSIBLE_AVR)) * 5,
    )
    return np.clip(np.array(values, np.float32), -6, 6)

"""Traces a vessel mask into ordered runs of pixels between forks and ends."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csgraph, csr_array
from skimage.morphology import skeletonize

from .photo import Array

_SPUR = 7  # pixels; a shorter dead end is a bump on the vessel's wall


@dataclass(frozen=True)
class Runs:
    """Run `i` is `pixels[first[i] : last[i] + 1]`. A fork's pixel appears in every run that meets there."""

    pixels: Array  # indices into `xy`
    first: Array
    last: Array
    xy: Array
    degree: Array


def adjacency(pairs: Array, count: int) -> csr_array:
    return csr_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(count, count))


def _neighbours(xy: Array, shape: tuple[int, ...]) -> Array:
    """Pairs of touching pixels. A diagonal counts only without a way round the corner, or stairs would be forks."""
    index = np.full((shape[0] + 2, shape[1] + 2), -1, np.int32)
    x, y = xy.T + 1
    index[y, x] = np.arange(len(xy))
    left, right, below = index[y, x - 1], index[y, x + 1], index[y + 1, x]
    below_left = np.where((left < 0) & (below < 0), index[y + 1, x - 1], -1)
    below_right = np.where((right < 0) & (below < 0), index[y + 1, x + 1], -1)
    found = np.flatnonzero((others := np.concatenate([right, below, below_left, below_right])) >= 0)
    return np.column_stack([found % max(len(xy), 1), others[found]])


def _runs(xy: Array, shape: tuple[int, ...]) -> Runs:
    pairs = _neighbours(xy, shape)
    degree = np.bincount(pairs.ravel(), minlength=len(xy))
    # Giving each branch its own copy of a fork leaves simple paths, which one depth-first walk puts in order.
    at_fork = degree[pairs] > 2
    original = np.concatenate([np.arange(len(xy)), pairs[at_fork]])
    pairs[at_fork] = np.arange(len(xy), len(original))
    root = len(original)
    tips = np.flatnonzero(np.bincount(pairs.ravel(), minlength=root) == 1)
    rooted = adjacency(np.concatenate([pairs, np.column_stack([np.full_like(tips, root), tips])]), root + 1)
    order, parent = csgraph.depth_first_order(rooted, root, directed=False)
    first = np.flatnonzero(parent[order[1:]] == root)
    return Runs(original[order[1:]], first, np.append(first, len(order) - 1)[1:] - 1, xy, degree)


def trace(mask: Array) -> Runs:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    thinned = skeletonize(mask[top : top + height, left : left + width])  # type: ignore[no-untyped-call]
    xy = np.column_stack(np.divmod(np.flatnonzero(thinned), max(width, 1))[::-1]) + np.array([left, top])
    runs = _runs(xy, mask.shape)
    size = runs.last - runs.first + 1
    dead_end = np.minimum(runs.degree[runs.pixels[runs.first]], runs.degree[runs.pixels[runs.last]]) == 1
    spurs = runs.pixels[np.repeat(dead_end & (size < _SPUR), size)]
    return _runs(np.delete(xy, spurs[runs.degree[spurs] <= 2], axis=0), mask.shape)

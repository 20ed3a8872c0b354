"""Skeletonises a vessel mask, and splits the skeleton into ordered branches between forks and ends."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csgraph, csr_array
from skimage.morphology import skeletonize

from .photo import Array

_SPUR_LENGTH = 7  # pixels; a shorter dead end is a bump on the vessel's wall


@dataclass(frozen=True)
class Branches:
    """The branches of a skeleton. Branch `i` is `pixels[first[i] : last[i] + 1]`."""

    pixels: Array  # indices into `xy`; a fork's pixel appears in every branch that meets there
    first: Array
    last: Array
    xy: Array
    degree: Array  # the number of neighbours of each pixel in `xy`


def adjacency(pairs: Array, count: int) -> csr_array:
    """Return the sparse adjacency matrix of `count` nodes that are joined by these pairs."""
    return csr_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(count, count))


def _neighbours(xy: Array, shape: tuple[int, ...]) -> Array:
    """Return the pairs of touching pixels.

    A diagonal counts only if there is no way round the corner. Otherwise every staircase would be a row of forks.
    """
    index = np.full((shape[0] + 2, shape[1] + 2), -1, np.int32)
    x, y = xy.T + 1
    index[y, x] = np.arange(len(xy))
    left = index[y, x - 1]
    right = index[y, x + 1]
    below = index[y + 1, x]
    below_left = np.where((left < 0) & (below < 0), index[y + 1, x - 1], -1)
    below_right = np.where((right < 0) & (below < 0), index[y + 1, x + 1], -1)
    others = np.concatenate([right, below, below_left, below_right])
    present = np.flatnonzero(others >= 0)
    return np.column_stack([present % max(len(xy), 1), others[present]])


def _branches(xy: Array, shape: tuple[int, ...]) -> Branches:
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
    last = np.append(first, len(order) - 1)[1:] - 1
    return Branches(original[order[1:]], first, last, xy, degree)


def trace(mask: Array) -> Branches:
    """Return the branches of a boolean mask's skeleton, with short spurs pruned."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    thinned = skeletonize(mask[top : top + height, left : left + width])  # type: ignore[no-untyped-call]
    xy = np.column_stack(np.divmod(np.flatnonzero(thinned), max(width, 1))[::-1]) + np.array([left, top])
    branches = _branches(xy, mask.shape)
    size = branches.last - branches.first + 1
    dead_end = (
        np.minimum(branches.degree[branches.pixels[branches.first]], branches.degree[branches.pixels[branches.last]])
        == 1
    )
    spurs = branches.pixels[np.repeat(dead_end & (size < _SPUR_LENGTH), size)]
    return _branches(np.delete(xy, spurs[branches.degree[spurs] <= 2], axis=0), mask.shape)

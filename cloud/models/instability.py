"""The Microvascular Instability Index: scattered attention, joined with broken vessels."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, ndtr

from ...retina.photo import Array


def signs_of(attention: Array, connectivity: float) -> Array:
    """The entropy of the attention across the pillars, and the loss of connectivity. Both run from 0 to 1."""
    pillars = attention.sum(axis=0)
    return np.array([entr(pillars).sum() / np.log(len(pillars)), 1 - connectivity])


class Reference(NamedTuple):
    """Of the two signs, among the validation eyes."""

    means: list[float]
    spreads: list[float]

    def rank(self, signs: Array) -> float:
        """Roughly the share of those eyes that are steadier."""
        return float(ndtr(((signs - self.means) / self.spreads).sum() / np.sqrt(len(signs))))

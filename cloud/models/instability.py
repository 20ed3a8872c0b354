"""The Microvascular Instability Index, which combines scattered attention with disconnected vessels."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, ndtr

from ...retina.photo import Array


def instability_features(attention: Array, connectivity: float) -> Array:
    """Return the entropy of the attention across the pillars, and the loss of connectivity, each from 0 to 1."""
    pillars = attention.sum(axis=0)
    return np.array([entr(pillars).sum() / np.log(len(pillars)), 1 - connectivity])


class InstabilityReference(NamedTuple):
    """The means and standard deviations of the two features among the validation eyes."""

    means: list[float]
    spreads: list[float]

    def rank(self, features: Array) -> float:
        """Return the index, which is roughly the fraction of the validation eyes that are more stable."""
        z_scores = (features - self.means) / self.spreads
        return float(ndtr(z_scores.sum() / np.sqrt(len(features))))

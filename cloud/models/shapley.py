"""Exact Shapley values (Shapley, 1953), which say how much of a risk is due to each input."""

from functools import cache
from math import comb

import numpy as np

from ...retina.photo import Array

EYE = "eye"  # the name of the eye among the inputs


@cache
def memberships(players: int) -> Array:
    """Return a row for each coalition and a column for each player. Coalition `n` holds those whose bit is set in n."""
    members: Array = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    members.flags.writeable = False
    return members


@cache
def _weights(players: int) -> Array:
    """Return the weight of each coalition's value in each player's Shapley value."""
    members = memberships(players)
    # This is the chance, in a random order of the players, that exactly a given set of them comes before one player.
    chance_by_size = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    others = members.sum(axis=1, keepdims=True) - members
    weights: Array = np.where(members, 1, -1) * chance_by_size[others]
    return weights


def shapley_values(values: Array) -> Array:
    """Return each player's share of `values[-1] - values[0]`, given each coalition's value as in `memberships`."""
    players = len(values).bit_length() - 1
    shares: Array = np.einsum("c,cp->p", values.astype(np.float64), _weights(players))
    return shares

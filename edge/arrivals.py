"""The times at which a camera captures. They are fixed in advance, so nothing downstream can slow them."""

import random
from collections.abc import Iterator
from itertools import count


def poisson(rate: float, seed: str) -> Iterator[float]:
    """Yield the times of a Poisson process with `rate` arrivals a second."""
    rng = random.Random(seed)
    time = 0.0
    while True:
        time += rng.expovariate(rate)
        yield time


def periodic(period: float, seed: str) -> Iterator[float]:
    """Return times that are `period` apart. Each seed has its own phase, as real cameras are not synchronised."""
    phase = random.Random(seed).random()
    return ((phase + tick) * period for tick in count())

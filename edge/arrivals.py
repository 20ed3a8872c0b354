"""When a camera captures. The times are fixed in advance, so nothing downstream can slow them."""

import random
from collections.abc import Iterator
from itertools import count


def poisson(rate: float, seed: str) -> Iterator[float]:
    draw, time = random.Random(seed), 0.0
    while True:
        time += draw.expovariate(rate)
        yield time


def periodic(period: float, seed: str) -> Iterator[float]:
    """Each camera has its own phase, as real ones are not in step."""
    phase = random.Random(seed).random()
    return ((phase + tick) * period for tick in count())

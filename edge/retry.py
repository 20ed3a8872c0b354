"""How a camera holds on to its images, and how soon it tries its cloud again."""

import random
from collections.abc import Iterator

MAX_UNANSWERED_BYTES = 256 * 2**20
PAUSE = 0.1  # seconds after a stream breaks
FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 1.0  # gRPC's own would grow to two minutes
CONNECT_WITHIN = 20.0  # gRPC's default for one attempt


def backoffs(draw: random.Random) -> Iterator[float]:
    """The times between attempts that gRPC makes of these, by its doc/connection-backoff.md."""
    backoff = FIRST_BACKOFF
    while True:
        yield backoff * draw.uniform(0.8, 1.2)
        backoff = min(1.6 * backoff, LONGEST_BACKOFF)

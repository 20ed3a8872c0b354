"""When a camera gives up on a cloud, and when it tries again. Both backends go by these."""

import random

SPOOL_BYTES = 256 * 2**20  # of an emulated camera
SILENCE = 2.0  # seconds without a word from a cloud that has our images
FIRST_RETRY_FACTOR = 0.2  # of a pause, for the first try after a stream breaks
_PAUSE = 0.3
_LONGEST_WAIT = 60


def pause(draw: random.Random) -> float:
    """Between tries at a cloud's port. The jitter keeps cameras that lost it together from returning together."""
    return _PAUSE * draw.uniform(0.5, 1.5)


def wait_after_shedding(times: int, draw: random.Random) -> float:
    return float(min(2 ** (times - 1), _LONGEST_WAIT) * draw.uniform(0.75, 1.25))

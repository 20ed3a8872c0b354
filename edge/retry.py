"""A camera's timeouts and backoffs, in seconds. The real camera and the twin's both use them."""

import random

SILENCE_TIMEOUT = 2.0  # A cloud that owes an answer is unhealthy when it has sent nothing for this long.
PROBE_TIMEOUT = 3.0  # One probe of a cloud's port waits this long for TCP to connect.
OPEN_TIMEOUT = 20.0
RECOVERY_TIMEOUT = 0.1  # A silent stream gets this long to recover by itself once its path is back.
FIRST_RETRY_FACTOR = 0.2  # This shortens the reconnect delay for the first attempt after a stream breaks.
_MEAN_RECONNECT_DELAY = 0.3
_MAX_SHED_BACKOFF = 60


def reconnect_delay(rng: random.Random) -> float:
    """Return the wait between attempts to connect. Jitter spreads out the cameras that lost a cloud together."""
    return _MEAN_RECONNECT_DELAY * rng.uniform(0.5, 1.5)


def shed_backoff(times_shed: int, rng: random.Random) -> float:
    """Return the wait before a shed request is sent again. It is exponential, with a cap and jitter."""
    return float(min(2 ** (times_shed - 1), _MAX_SHED_BACKOFF) * rng.uniform(0.75, 1.25))

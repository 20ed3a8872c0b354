"""Models a loaded resource as a queue, by the usual heavy-traffic approximations."""

import math
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class QueueModel:
    """A G/G/c queue."""

    load: float  # The offered load, as a share of what the servers can do.
    service_time: float  # The mean service time, in seconds.
    variability: float  # The sum of the squared coefficients of variation of the arrivals and of the service.
    servers: int = 1

    @property
    def is_overloaded(self) -> bool:
        """Whether its backlog grows without bound. At full load, any randomness is enough for that."""
        return self.load > 1 or (self.load == 1 and self.variability > 0)

    @cached_property
    def _erlang_c(self) -> float:
        """The probability that an arrival has to wait, from the recursion for Erlang's B formula."""
        blocking = 1.0
        offered = self.load * self.servers
        for server in range(1, self.servers + 1):
            blocking = offered * blocking / (server + offered * blocking)
        return blocking / (1 - self.load * (1 - blocking))

    def chance_of_waiting(self, seconds: float) -> float:
        """Return the share of images that wait longer than that, by the Allen-Cunneen approximation."""
        if not self.variability or not self.service_time:
            return 0
        if self.load >= 1:
            return 1
        mean_wait = self.service_time * self.variability / (2 * self.servers * (1 - self.load))
        return self._erlang_c * math.exp(-seconds / mean_wait)

    def correlation_time(self, tail: float) -> float:
        """Return the integrated autocorrelation time, in images, of being among the slowest `tail` of them.

        The backlog is taken to be a reflected Brownian motion, for which that time is known in closed form.
        """
        if self.load >= 1:
            return math.inf
        level_factor = 2 * (1 + tail * math.log(tail) / (1 - tail))
        return 1 + level_factor * self.variability * self.load / (1 - self.load) ** 2

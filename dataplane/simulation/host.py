"""The small and varying time that a host takes to respond.

Without it, TCP's acknowledgements would keep a clock so exact that a long flow never met a full queue, and short flows
would take more than their share of the losses.
"""

from collections.abc import Callable
from typing import Final

# A wired host takes up to this long to get round to the packets that have come, and then handles all of them. Captures
# in the emulator show a mean of about half this from an ACK to the data that it releases.
_MAX_RESPONSE_TIME: Final = 0.0003
_MAX_OVERSLEEP: Final = 0.00006


class HostDelays:
    def __init__(self, random: Callable[[], float]) -> None:
        self._random = random

    def response_time(self) -> float:
        return _MAX_RESPONSE_TIME * self._random()

    def oversleep(self) -> float:
        """Return how much later a sender wakes than it asked to."""
        return _MAX_OVERSLEEP * self._random()

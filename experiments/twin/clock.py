"""SimPy's environment, joined to the data plane's queue of events."""

from collections.abc import Callable
from typing import Any

import simpy

from ...dataplane.event_queue import EventQueue


class Clock(simpy.Environment):
    """Moves the packets up to each of SimPy's events before that event happens.

    So `now` is behind the packets' time when they call back. Such a callback is given the time, and uses `at`.
    """

    def __init__(self, initial_time: float) -> None:
        super().__init__(initial_time)
        self.packets = EventQueue()

    def step(self) -> None:
        self.packets.run(self.peek())
        super().step()

    def after(self, delay: float, callback: Callable[[Any], None], value: object = None) -> None:
        """Call `callback` after that delay, with an event that has that value.

        Nothing is ever cancelled, so a callback that is no longer wanted must recognise that by the value.
        """
        simpy.Timeout(self, delay, value).callbacks.append(callback)

    def at(self, time: float, callback: Callable[[Any], None], value: object = None) -> None:
        """Do as `after` does, from a callback of the packets."""
        self.packets.stop_by(time)
        simpy.Timeout(self, max(time - self.now, 0), value).callbacks.append(callback)

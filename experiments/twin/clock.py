"""SimPy's environment, with callbacks for what happens too often to be worth a process."""

from collections.abc import Callable
from typing import Any

import simpy


class Clock(simpy.Environment):
    def after(self, delay: float, callback: Callable[[Any], None], value: object = None) -> simpy.Event:
        """The callback is given the event. One that is no longer wanted is told apart by that, as none is cancelled."""
        event = simpy.Timeout(self, delay, value)
        event.callbacks.append(callback)
        return event

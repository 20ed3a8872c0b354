"""SimPy's environment, with callbacks for what happens too often to be worth a process."""

from collections.abc import Callable
from typing import Any

import simpy


class Clock(simpy.Environment):
    def after(self, delay: float, callback: Callable[[Any], None], value: object = None) -> simpy.Event:
        """Call `callback` with a new event after that delay, and return the event.

        Nothing is ever cancelled, so a callback that is no longer wanted must recognise that by its event.
        """
        event = simpy.Timeout(self, delay, value)
        event.callbacks.append(callback)
        return event

"""Many rounds of one transfer at once: a job in its narrowest pipe if it fills that, and a stream in the others."""

from collections.abc import Callable

from ...dataplane.constants import FULL_FRAME
from .clock import Clock
from .flight import Flight
from .lane import Hop
from .path import Path
from .plan import Plan


class Stretch:
    def __init__(
        self,
        clock: Clock,
        path: Path,
        plan: Plan,
        flight: Flight,
        rtt: float,
        on_end: Callable[["Stretch", float], None],
    ) -> None:
        """`flight` is its flow's, which remembers the airtime. `on_end` is told the share that was done."""
        self._clock, self._path, self.plan, self._flight, self._rtt, self._on_end = (
            clock,
            path,
            plan,
            flight,
            rtt,
            on_end,
        )
        self.recent_airtime = flight.recent_airtime
        self._filled = plan.narrowest if plan.stalled < plan.seconds / 2 else None
        self._rate = plan.wire / plan.seconds
        self._timer: object = None
        self._over = self._backed_off = False
        self.began = self._due = 0.0
        self.pending = 0

    def start(self, now: float) -> None:
        """A job does all its work first and stalls afterwards, so that others' load adds to the stalls."""
        plan, path, self.began = self.plan, self._path, now
        path.pace += self._rate
        path.sent -= self._rate * now
        self._due = now + (plan.least_time if self._filled else plan.seconds)
        for hop in path.hops:
            pipe = hop.pipe
            if hop is not self._filled:
                pipe.stream(hop, self._rate, 1, now)
            elif end := pipe.add_long(self, hop, plan.wire, plan.queueing * self._rate, now):
                self._due = max(self._due, end + plan.stalled)
            for other in pipe.crowded_out(now) if pipe.lasting else ():
                other.disturb()
            if plan.lasting and hop is not self._filled:
                pipe.lasting[self] = hop.lane
        if not self.pending:
            self._timer = self._clock.after(self._due - now, self._ring)

    def unsent(self, at: float) -> float:
        return 0

    def served(self, hop: Hop, began: float, now: float) -> None:
        self.pending -= 1
        self._due = max(self.began + self.plan.least_time, now + self.plan.stalled)
        self._timer = self._clock.after(self._due - now, self._ring)

    def _ring(self, timer: object) -> None:
        if timer is self._timer and not self.pending:
            self._stop(1)
            self._on_end(self, 1)

    def disturb(self) -> None:
        """It takes a round trip to notice, so two that crowd each other cannot do so for ever at one moment."""
        if self.plan.lasting:
            self.plan.lasting = False
            self._clock.after(max(self.began + self._rtt - self._clock.now, 0), self._look_again)

    def back_off(self) -> float:
        """For a loss that its plan did not foresee, once. Returns the bytes by which its window shrinks."""
        window, before = self.plan.window, self.plan.window.size
        if not self._backed_off:
            self._backed_off = True
            window.lose()
        return (before - window.size) * FULL_FRAME

    def _look_again(self, _: object) -> None:
        if not self._over:
            self._on_end(self, self.withdraw())

    def withdraw(self) -> float:
        """Returns the share that was done."""
        now, plan = self._clock.now, self.plan
        if self._filled and (left := self._filled.pipe.withdraw(self, now)):
            done = (1 - left) * (1 - plan.stalled / plan.seconds)
        elif self._filled:
            done = 1 - (self._due - now) / plan.seconds
        else:
            done = (now - self.began) / plan.seconds
        self._stop(done := max(min(done, (now - self.began) / plan.least_time if plan.least_time else 1, 1), 0))
        return done

    def _stop(self, done: float) -> None:
        now, path, flight, wire = self._clock.now, self._path, self._flight, self.plan.wire * done
        self._over, self._timer = True, None
        path.pace -= self._rate
        path.sent += self._rate * self.began + wire
        for hop in path.hops:
            if hop is not self._filled:
                hop.pipe.stream(hop, -self._rate, -1, now)
                hop.pipe.lasting.pop(self, None)
        if self._filled:
            path.waited[self._filled] += wire * self.plan.queueing
        flight.sent_at, flight.served_at, flight.airtime = self.began, now, wire / path.radio.rate if path.radio else 0

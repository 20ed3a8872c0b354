"""Decides which cloud gets each of a camera's requests, when it is sent again, and which clouds must withdraw it.

The real camera and the twin's both run this core. It does no I/O and reads no clock: its driver reports what happened,
carries out the commands that come back, and sets a timer for each backoff. Clouds are numbered in order of preference.
"""

import random
from dataclasses import dataclass, field

from . import retry


@dataclass(slots=True)
class Send:
    """A command to upload a request to a cloud."""

    cloud: int
    request: int


@dataclass(slots=True)
class Withdraw:
    """A command to tell a cloud that it must keep no record of a request."""

    cloud: int
    request: int


Command = Send | Withdraw


@dataclass(slots=True)
class _CloudState:
    healthy: bool = False
    starting: bool = True  # Its first attempt to connect has neither ended nor timed out.
    in_flight: set[int] = field(default_factory=set)  # These were sent on the current stream, and have no reply yet.
    withdrawing: set[int] = field(default_factory=set)  # So were the withdrawals of these.


class Failover:
    """The state of one camera's requests and clouds."""

    def __init__(self, clouds: int, rng: random.Random) -> None:
        self._clouds = [_CloudState() for _ in range(clouds)]
        self._rng = rng
        self._unanswered: dict[int, set[int]] = {}  # For each request, oldest first, the clouds that may have it.
        self._withdrawals: dict[int, set[int]] = {}  # For each request, the clouds that have yet to confirm.
        self._backoff_counts: dict[int, int] = {}
        self.backing_off: set[int] = set()

    def restore_request(self, request: int) -> None:
        """Take over a request that was unanswered before a restart. Any of the clouds may have it."""
        self._unanswered[request] = set(range(len(self._clouds)))

    def restore_withdrawal(self, request: int, owner: int | None) -> None:
        """Take over a withdrawal that was unconfirmed before a restart. Only `owner` may keep the record."""
        self._withdrawals[request] = {cloud for cloud in range(len(self._clouds)) if cloud != owner}

    @property
    def preferred(self) -> int | None:
        """The first healthy cloud, or None if there is none or an earlier one is still starting."""
        for cloud, state in enumerate(self._clouds):
            if state.healthy:
                return cloud
            if state.starting:
                return None
        return None

    @property
    def idle(self) -> bool:
        """Whether every request is answered, and no healthy cloud has a withdrawal to confirm."""
        if self._unanswered:
            return False
        return not any(self._clouds[cloud].healthy for clouds in self._withdrawals.values() for cloud in clouds)

    def is_unanswered(self, request: int) -> bool:
        return request in self._unanswered

    def submit(self, request: int) -> list[Command]:
        """Add a new request, and send it if a cloud is ready for it."""
        self._unanswered[request] = set()
        return self.retry(request)

    def retract(self, request: int) -> list[Command]:
        """Stop sending a request, and withdraw it from every cloud."""
        self.abandon(request)
        return self.withdraw(set(range(len(self._clouds))), request)

    def abandon(self, request: int) -> None:
        """Stop sending a request."""
        self._unanswered.pop(request, None)
        self._backoff_counts.pop(request, None)

    def release(self, cloud: int, request: int) -> None:
        """Record that a `Send` has ended, because the cloud replied or the upload was skipped."""
        self._clouds[cloud].in_flight.discard(request)

    def accept_answer(self, cloud: int, request: int) -> set[int]:
        """Finish a request with this cloud's answer, and return the other clouds that may have a record of it.

        The driver passes those to `withdraw`, but only once it is sure never to send the request again.
        """
        others = self._unanswered.pop(request)
        others.discard(cloud)
        self._backoff_counts.pop(request, None)
        return others

    def withdraw(self, clouds: set[int], request: int) -> list[Command]:
        """Withdraw a request from these clouds, and repeat that on each new stream until they confirm it."""
        self._withdrawals[request] = set(clouds)
        return [command for cloud in sorted(clouds) for command in self._send_withdrawal(cloud, request)]

    def confirm_withdrawal(self, cloud: int, request: int) -> bool:
        """Record a cloud's confirmation, and return whether it was the last one that the request needed."""
        self._clouds[cloud].withdrawing.discard(request)
        unconfirmed = self._withdrawals.get(request)
        if unconfirmed is None:
            return False
        unconfirmed.discard(cloud)
        if unconfirmed:
            return False
        del self._withdrawals[request]
        return True

    def back_off(self, request: int) -> float:
        """Hold back a request that was shed, and return the seconds after which the driver must call `retry`."""
        count = self._backoff_counts.get(request, 0) + 1
        self._backoff_counts[request] = count
        self.backing_off.add(request)
        return retry.shed_backoff(count, self._rng)

    def retry(self, request: int) -> list[Command]:
        """End a request's backoff, and send it to the preferred cloud unless a healthy one has it in flight."""
        self.backing_off.discard(request)
        cloud = self.preferred
        holders = self._unanswered.get(request)
        if cloud is None or holders is None:
            return []
        for holder in holders:
            if self._clouds[holder].healthy and request in self._clouds[holder].in_flight:
                return []
        holders.add(cloud)
        in_flight = self._clouds[cloud].in_flight
        if request in in_flight:
            return []
        in_flight.add(request)
        return [Send(cloud, request)]

    def close_stream(self, cloud: int) -> None:
        """Record that a cloud's stream has closed, losing all that was on it. `set_health` then sends that again."""
        state = self._clouds[cloud]
        state.healthy = False
        state.in_flight.clear()
        state.withdrawing.clear()

    def set_health(self, cloud: int, healthy: bool) -> list[Command]:
        """Record whether a cloud is responding, and send all that can be sent as a result."""
        state = self._clouds[cloud]
        state.healthy = healthy
        state.starting = False
        commands: list[Command] = []
        if self.preferred is not None:
            for request in self._unanswered:
                if request not in self.backing_off:
                    commands += self.retry(request)
        if healthy:
            for request, unconfirmed in self._withdrawals.items():
                if cloud in unconfirmed:
                    commands += self._send_withdrawal(cloud, request)
        return commands

    def _send_withdrawal(self, cloud: int, request: int) -> list[Command]:
        withdrawing = self._clouds[cloud].withdrawing
        if request in withdrawing:
            return []
        withdrawing.add(request)
        return [Withdraw(cloud, request)]

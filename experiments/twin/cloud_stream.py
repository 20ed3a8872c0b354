"""The twin's counterpart of the camera's `CloudStream`: when a stream counts as silent, and how it is reopened."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from ...cloud.backlog import ServiceClass
from ...dataplane.event_queue import Alarm
from ...edge import retry
from ...topologies.network import Endpoint
from .call import Call
from .cloud import Attempt, Cloud, Image
from .fabric import Fabric
from .port_probe import PortProbe


class SimulatedStream:
    """A camera's stream to one cloud. Each callback gets `cloud_number` as its first argument.

    `on_close` is called whenever the stream closes, and `on_health` whenever `healthy` is set while its camera is up.
    """

    def __init__(
        self,
        fabric: Fabric,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        cloud_number: int,
        service: ServiceClass,
        rng: random.Random,
        on_answer: Callable[[int, Attempt], None],
        on_health: Callable[[int, bool], None],
        on_close: Callable[[int], None],
    ) -> None:
        self.healthy = False
        self.rtt = 0.0
        self._fabric = fabric
        self._clock = fabric.clock
        self._ends = ends
        self._cloud = cloud
        self._cloud_number = cloud_number
        self._service = service
        self._rng = rng
        self._on_answer = on_answer
        self._on_health = on_health
        self._on_close = on_close
        self._call: Call | None = None
        self._probe: PortProbe | None = None
        self._awaiting_reply = 0
        self._silence = Alarm(self._clock.packets, self._notice_silence)
        self._changes = 0  # What was planned before this last rose is no longer wanted.
        cloud.on_kill.append(self._cloud_died)

    def open(self) -> None:
        """Start to open a call, without first probing the cloud's port."""
        self._cancel_plans()
        self._call = Call(
            self._fabric, self._ends, self._cloud, self._service, self._opened, self._replied, self._was_reset
        )
        self._plan(retry.OPEN_TIMEOUT, self._reopen)

    def close(self) -> None:
        """Close the stream, and leave it so."""
        self._cancel_plans()
        self.healthy = False
        self._awaiting_reply = 0
        self._silence.clear()
        if self._call:
            self._call.end_at_camera()
            self._call = None
        self._on_close(self._cloud_number)

    def forget_warm_up(self) -> None:
        if self._call:
            self._call.forget_warm_up()

    def send(self, image: Image) -> None:
        assert self._call
        if not self._awaiting_reply:
            self._silence.set(self._clock.now + retry.SILENCE_TIMEOUT)
        self._awaiting_reply += 1
        self._call.send(image)

    def _cancel_plans(self) -> None:
        self._changes += 1
        if self._probe:
            self._probe.stop()
            self._probe = None

    def _plan(self, delay: float, action: Callable[[], None]) -> None:
        self._clock.after(delay, self._carry_out, (self._changes, action))

    def _carry_out(self, event: Any) -> None:
        changes, action = event.value
        if changes == self._changes:
            action()

    def _set_health(self, healthy: bool) -> None:
        self._cancel_plans()
        self.healthy = healthy
        self._on_health(self._cloud_number, healthy)

    def _opened(self, event: Any) -> None:
        if self._call and event.value is self._call:
            self.rtt = self._call.rtt
            self._set_health(True)

    def _replied(self, event: Any) -> None:
        reply = event.value
        is_answer = isinstance(reply, Attempt)
        if (reply.call if is_answer else reply) is not self._call:
            return
        if is_answer:
            self._awaiting_reply -= 1
        if self._awaiting_reply:
            self._silence.set(self._clock.now + retry.SILENCE_TIMEOUT)
        else:
            self._silence.clear()
        if is_answer:
            self._on_answer(self._cloud_number, reply)
        if not self.healthy:
            self._set_health(True)

    def _cloud_died(self) -> None:
        if self._call:
            self._call.end_at_cloud(self._clock.now)

    def _was_reset(self, event: Any) -> None:
        if event.value is self._call:
            self._reopen()

    def _reopen(self) -> None:
        delay = retry.reconnect_delay(self._rng)
        if self.healthy or self._awaiting_reply:
            delay *= retry.FIRST_RETRY_FACTOR
        self.close()
        self._set_health(False)
        self._plan(delay, partial(self._once_reachable, self.open))

    def _notice_silence(self, now: float) -> None:
        self._clock.at(now, self._carry_out, (self._changes, self._await_recovery))

    def _await_recovery(self) -> None:
        """Leave a silent stream open, unless it stays silent although its cloud is reachable."""
        self._set_health(False)
        self._once_reachable(partial(self._plan, retry.RECOVERY_TIMEOUT + self.rtt, self._reopen))

    def _once_reachable(self, action: Callable[[], None]) -> None:
        """Probe the cloud's port until it accepts a connection, and then do that."""
        self._probe = PortProbe(self._fabric, self._ends, self._cloud, self._rng, action)

"""A camera's probes of its cloud's port, by which it finds out that it can connect again."""

import math
import random
from collections.abc import Callable, Generator
from typing import Any

from ...dataplane.simulation.callback_sink import CallbackSink
from ...dataplane.simulation.forwarding import Flow
from ...edge import retry
from ...topologies.network import Endpoint
from .call import SYN_FRAME
from .cloud import Cloud
from .fabric import Fabric

_SYN_RETRIES = (1.0, 2.0)  # Linux sends an unanswered SYN again after these times.


def _send(flow: Flow, started_at: float, now: float) -> None:
    packet = flow.new_packet(SYN_FRAME)
    packet.timestamp = started_at
    flow.send(packet, now)


class PortProbe:
    """Sends SYNs until one is accepted, and then has SimPy call `on_reachable`. It does nothing once it is stopped."""

    def __init__(
        self,
        fabric: Fabric,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        rng: random.Random,
        on_reachable: Callable[[], None],
    ) -> None:
        self._clock = fabric.clock
        self._cloud = cloud
        self._on_reachable = on_reachable
        self._is_stopped = False
        self._refused_until = -math.inf  # The probes that began by this time have had their answer.
        self._to_cloud = fabric.flow(*ends)
        self._to_cloud.sink = CallbackSink(self._answer_syn)
        self._to_camera = fabric.flow(*ends, is_reply=True)
        self._to_camera.sink = CallbackSink(self._receive_syn_ack)
        self._clock.process(self._keep_probing(rng))

    def stop(self) -> None:
        self._is_stopped = True

    def _keep_probing(self, rng: random.Random) -> Generator[Any, None, None]:
        while not self._is_stopped:
            now = self._clock.now
            _send(self._to_cloud, now, now)
            for delay in _SYN_RETRIES:
                self._clock.after(delay, self._retry, now)
            yield self._clock.timeout(retry.reconnect_delay(rng))

    def _retry(self, event: Any) -> None:
        was_refused = event.value <= self._refused_until
        if not self._is_stopped and not was_refused:
            _send(self._to_cloud, event.value, self._clock.now)

    def _answer_syn(self, started_at: float, now: float) -> None:
        if self._cloud.up:
            _send(self._to_camera, started_at, now)
        else:  # The cloud's host resets the connection.
            self._refused_until = max(self._refused_until, started_at)

    def _receive_syn_ack(self, started_at: float, now: float) -> None:
        if now < started_at + retry.PROBE_TIMEOUT:
            self._clock.at(now, self._succeed)

    def _succeed(self, _: object) -> None:
        if not self._is_stopped:
            self.stop()
            self._on_reachable()

"""A TCP connection between two devices, which follows handovers and changes of route."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...dataplane.constants import FULL_FRAME
from ...topologies.network import Endpoint
from .clock import Clock
from .deliveries import Deliveries
from .fabric import Fabric
from .flight import HEADERS
from .flow import Flow
from .path import Path

_DIRECT_RATE = 1e9  # The bit/s of a path that has no link or cell on it.
_ACK_RATIO = HEADERS / (2 * FULL_FRAME)  # The bytes that return for each byte sent, at one ACK for two segments.

Arrival = Callable[[float, Any], None]  # This is told how soon a message will arrive, and is given the message.


@dataclass(frozen=True)
class World:
    """What every part of one simulation shares."""

    clock: Clock
    fabric: Fabric
    deliveries: Deliveries
    rng: random.Random
    bbr: bool


class Connection:
    """A flow `up` from the client to the server, and a flow `down` in reply."""

    def __init__(
        self,
        world: World,
        client: Endpoint,
        server: Endpoint,
        at_server: Arrival,
        at_client: Arrival,
        on_path_lost: Callable[[], None] = lambda: None,
    ) -> None:
        self._world = world
        self._client = client
        self._server = server
        self._at_server = at_server
        self._at_client = at_client
        self._on_path_lost = on_path_lost
        self.paths = self._current_paths()
        for device in (client, server):
            world.fabric.watchers[device].append(self._update_paths)
        self.open()

    def _current_paths(self) -> tuple[Path, Path]:
        fabric = self._world.fabric
        name = str(self._client.slice)
        return fabric.path(self._client, self._server, name), fabric.path(self._server, self._client, name)

    @property
    def alive(self) -> bool:
        return self.paths[0].alive and self.paths[1].alive

    def _count_upload(self, size: float, start: float, end: float) -> None:
        self._world.deliveries.count(self._client, self._server, size, start, end)
        self._world.deliveries.count_reply(self._client, size * _ACK_RATIO, start, end)

    def open(self) -> None:
        """Start both flows afresh."""
        world = self._world
        forward, reverse = self.paths
        count_reply = partial(world.deliveries.count_reply, self._client)
        self.up = Flow(
            world.clock, world.rng.random, (forward, reverse), world.bbr, self._at_server, self._count_upload
        )
        self.down = Flow(world.clock, world.rng.random, (reverse, forward), world.bbr, self._at_client, count_reply)
        self.down.behind = self.up if forward.radio else None
        if not forward.hops:  # Only the meter at its port holds it to its slice's MFBR.
            network = world.fabric.network
            limit = network.slices[str(self._client.slice)].limit if network.slicing else None
            self.up.most_pace = (limit or _DIRECT_RATE) / 8 / FULL_FRAME

    def close(self) -> None:
        self.up.close()
        self.down.close()

    def _update_paths(self, held_until: float) -> None:
        paths = self._current_paths()
        if paths != self.paths or held_until:
            self.paths = paths
            self.up.move(paths, held_until)
            self.down.move(paths[::-1], held_until)
        else:
            self.up.disturb()
        if not self.alive:
            self._on_path_lost()

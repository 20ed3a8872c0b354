"""A TCP connection between two devices, which follows them and the network through changes."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...topologies.network import Endpoint
from ...topologies.radio import FULL_FRAME
from .clock import Clock
from .deliveries import Deliveries
from .fabric import Fabric
from .flight import HEADERS
from .flow import Flow
from .path import Path

_WIRE_RATE = 1e9  # bits a second, for a path with no link or cell on it
_ACKNOWLEDGED = HEADERS / (2 * FULL_FRAME)  # bytes back for each byte sent, with one ACK for two segments

Arrival = Callable[[float, Any], None]


@dataclass(frozen=True)
class World:
    clock: Clock
    fabric: Fabric
    deliveries: Deliveries
    draw: random.Random
    bbr: bool


class Connection:
    def __init__(
        self,
        world: World,
        client: Endpoint,
        server: Endpoint,
        at_server: Arrival,
        at_client: Arrival,
        on_death: Callable[[], None] = lambda: None,
    ) -> None:
        self._world, self._client, self._server, self._arrivals = world, client, server, (at_server, at_client)
        self.paths, self._on_death = self._look_up(), on_death
        for device in (client, server):
            world.fabric.watchers[device].append(self._follow)
        self.open()

    def _look_up(self) -> tuple[Path, Path]:
        path, name = self._world.fabric.path, str(self._client.slice)
        return path(self._client, self._server, name), path(self._server, self._client, name)

    @property
    def alive(self) -> bool:
        return self.paths[0].alive and self.paths[1].alive

    def _book(self, size: float, start: float, end: float) -> None:
        self._world.deliveries.book(self._client, self._server, size, start, end)
        self._world.deliveries.book_reply(self._client, size * _ACKNOWLEDGED, start, end)

    def open(self) -> None:
        world, (there, back) = self._world, self.paths
        book_reply = partial(world.deliveries.book_reply, self._client)
        self.up = Flow(world.clock, world.draw.random, (there, back), world.bbr, self._arrivals[0], self._book)
        self.down = Flow(world.clock, world.draw.random, (back, there), world.bbr, self._arrivals[1], book_reply)
        self.down.behind = self.up if there.radio else None
        if not there.hops:  # only the meter at its port holds it to its slice's limit
            network = world.fabric.network
            limit = network.slicing and network.slices[str(self._client.slice)].limit
            self.up.most_pace = (limit or _WIRE_RATE) / 8 / FULL_FRAME

    def close(self) -> None:
        self.up.close()
        self.down.close()

    def _follow(self, held_until: float) -> None:
        if (paths := self._look_up()) != self.paths or held_until:
            self.paths = paths
            self.up.move(paths, held_until)
            self.down.move(paths[::-1], held_until)
        else:
            self.up.disturb()
        if not self.alive:
            self._on_death()

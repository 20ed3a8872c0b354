"""Relays each switch's OpenFlow connection out of its namespace, apart from the measured links.

The relay terminates TLS on both sides. Only so can it keep a switch from backing off while there is no controller.
"""

import asyncio
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

CONTROL_HOST = "127.0.0.1"
CONTROL_PORT = 6653
_RETRY_INTERVAL = 0.02
_HELLO_TIMEOUT = 0.85  # A switch waits one second for the controller's HELLO.


class SwitchTls(NamedTuple):
    """What a switch and its relay need for TLS."""

    files: Sequence[str]  # The switch's key, its certificate and the CA's certificate.
    facing_switch: ssl.SSLContext
    facing_controller: ssl.SSLContext


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Copy one direction of a connection with a fixed delay, and close the sink when the source ends."""
    loop = asyncio.get_running_loop()
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, data = await in_flight.get()
            if not data:
                return
            await asyncio.sleep(due - loop.time())
            sink.write(data)

    delivering = asyncio.create_task(deliver())
    with suppress(OSError):
        while data := await source.read(2**16):
            in_flight.put_nowait((loop.time() + delay, data))
    in_flight.put_nowait((0, b""))
    await delivering
    sink.close()


async def _connect_to_controller(tls: SwitchTls | None) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    context = tls.facing_controller if tls else None
    while True:
        try:
            return await asyncio.open_connection(CONTROL_HOST, CONTROL_PORT, ssl=context)
        except OSError:
            await asyncio.sleep(_RETRY_INTERVAL)


async def _hold_until_controller(
    from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter, tls: SwitchTls | None
) -> None:
    """Keep a switch connected until a controller listens. The caller then closes, and the switch reconnects in 1 s.

    Left unanswered, Open vSwitch 3.1 would double its backoff up to 8 s, whatever its max_backoff.
    """
    to_switch.write(await from_switch.read(2**16))  # The switch's own HELLO serves as the reply.
    connecting = asyncio.create_task(_connect_to_controller(tls))
    discarding = asyncio.create_task(_discard(from_switch))
    await asyncio.wait([connecting, discarding], return_when=asyncio.FIRST_COMPLETED)
    if not connecting.cancel():
        _, to_controller = connecting.result()
        to_controller.close()
    discarding.cancel()


async def _discard(source: asyncio.StreamReader) -> None:
    with suppress(OSError):
        while await source.read(2**16):
            pass


def relay(listeners: Mapping[socket.socket, SwitchTls | None], delay: float, parent: Connection) -> None:
    """Relay the connections to `listeners`, which are in the switches' namespaces, with that one-way delay.

    The parent is told once every switch has reached a controller.
    """
    never_connected = set(listeners)

    async def serve_switch(
        listener: socket.socket, from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter
    ) -> None:
        tls = listeners[listener]
        with closing(to_switch), suppress(OSError):
            try:
                connecting = asyncio.wait_for(_connect_to_controller(tls), _HELLO_TIMEOUT - delay)
                from_controller, to_controller = await connecting
            except TimeoutError:
                await _hold_until_controller(from_switch, to_switch, tls)
                return
            if never_connected == {listener}:
                parent.send("connected")
            never_connected.discard(listener)
            await asyncio.gather(
                _forward(from_switch, to_controller, delay), _forward(from_controller, to_switch, delay)
            )

    async def main() -> None:
        servers = []
        for listener, tls in listeners.items():
            context = tls.facing_switch if tls else None
            servers.append(await asyncio.start_server(partial(serve_switch, listener), sock=listener, ssl=context))
        await asyncio.gather(*(server.serve_forever() for server in servers))

    asyncio.run(main())

"""The control channel: carries each switch's OpenFlow out of its namespace, apart from the measured links.

With TLS it is each end's peer. Only so can it keep a switch patient while there is no controller.
"""

import asyncio
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

CONTROL_HOST, CONTROL_PORT = "127.0.0.1", 6653
_RETRY = 0.02
_GREET_WITHIN = 0.85  # a switch waits a second


class Security(NamedTuple):
    files: Sequence[str]  # the switch's key, certificate and authority
    facing_switch: ssl.SSLContext
    facing_controller: ssl.SSLContext


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def hand_over() -> None:
        while (item := await on_the_way.get())[1]:
            await asyncio.sleep(item[0] - loop.time())
            sink.write(item[1])

    handing_over = asyncio.create_task(hand_over())
    with suppress(OSError):
        while data := await source.read(2**16):
            on_the_way.put_nowait((loop.time() + delay, data))
    on_the_way.put_nowait((0, b""))
    await handing_over
    sink.close()


async def _call_controller(security: Security | None) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    while True:
        try:
            return await asyncio.open_connection(
                CONTROL_HOST, CONTROL_PORT, ssl=security and security.facing_controller
            )
        except OSError:
            await asyncio.sleep(_RETRY)


async def _keep_waiting(
    from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter, security: Security | None
) -> None:
    """Until a controller is there, after which the switch is hung up on, and calls again in a second.

    Left unanswered, Open vSwitch 3.1 would double its pause up to 8 s, whatever its max_backoff.
    """
    to_switch.write(await from_switch.read(2**16))  # its own greeting will do
    calling, listening = asyncio.create_task(_call_controller(security)), asyncio.create_task(_discard(from_switch))
    await asyncio.wait([calling, listening], return_when=asyncio.FIRST_COMPLETED)
    if not calling.cancel():
        calling.result()[1].close()
    listening.cancel()


async def _discard(source: asyncio.StreamReader) -> None:
    with suppress(OSError):
        while await source.read(2**16):
            pass


def relay(listeners: Mapping[socket.socket, Security | None], delay: float, parent: Connection) -> None:
    """`listeners` are in the switches' namespaces. Tells the parent once every switch has reached a controller."""
    unheard = set(listeners)

    async def connect(
        listener: socket.socket, from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter
    ) -> None:
        with closing(to_switch), suppress(OSError):
            try:
                calling = asyncio.wait_for(_call_controller(listeners[listener]), _GREET_WITHIN - delay)
                from_controller, to_controller = await calling
            except TimeoutError:
                await _keep_waiting(from_switch, to_switch, listeners[listener])
                return
            if unheard == {listener}:
                parent.send("connected")
            unheard.discard(listener)
            await asyncio.gather(_carry(from_switch, to_controller, delay), _carry(from_controller, to_switch, delay))

    async def main() -> None:
        servers = [
            await asyncio.start_server(
                partial(connect, listener), sock=listener, ssl=security and security.facing_switch
            )
            for listener, security in listeners.items()
        ]
        await asyncio.gather(*(server.serve_forever() for server in servers))

    asyncio.run(main())

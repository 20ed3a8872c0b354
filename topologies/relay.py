"""The control channel: carries each switch's OpenFlow out of its namespace, apart from the measured links."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

CONTROL_HOST, CONTROL_PORT = "127.0.0.1", 6653
_RETRY = 0.01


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


def relay(listeners: Sequence[socket.socket], delay: float, parent: Connection) -> None:
    """`listeners` are in the switches' namespaces. Tells the parent once every switch has reached a controller."""
    unheard = set(listeners)

    async def serve(listener: socket.socket) -> None:
        async def connect(from_switch: asyncio.StreamReader, to_switch: asyncio.StreamWriter) -> None:
            greeting = await from_switch.read(2**16)
            while not from_switch.at_eof():  # it hangs up after a second, and tries again later
                try:
                    from_controller, to_controller = await asyncio.open_connection(CONTROL_HOST, CONTROL_PORT)
                except OSError:
                    await asyncio.sleep(_RETRY)
                    continue
                if listener in unheard:
                    unheard.remove(listener)
                    if not unheard:
                        parent.send("connected")
                to_controller.write(greeting)
                await asyncio.gather(
                    _carry(from_switch, to_controller, delay), _carry(from_controller, to_switch, delay)
                )
                break
            to_switch.close()

        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    async def main() -> None:
        await asyncio.gather(*map(serve, listeners))

    asyncio.run(main())

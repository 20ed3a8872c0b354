"""Hands single packets to Python, for what is too rare to need a socket."""

from collections.abc import Callable

from ..tcp.segment import Sink, TcpPacket


class CallbackSink(Sink):
    """Calls a function with each packet's timestamp, and the time of its arrival."""

    def __init__(self, callback: Callable[[float, float], None]) -> None:
        self._callback = callback

    def receive(self, packet: TcpPacket, now: float) -> None:
        self._callback(packet.timestamp, now)

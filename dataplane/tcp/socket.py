"""One end of a simulated TCP connection, which carries messages of known sizes."""

from collections.abc import Callable

from ..constants import TCP_HEADERS
from ..event_queue import EventQueue
from .bbr import Bbr
from .congestion import CongestionControl
from .cubic import Cubic
from .rate_sampler import RateSampler
from .receiver import OnMessage, Receiver
from .rtt import RttEstimator
from .scoreboard import Scoreboard
from .segment import NONE, Output, Sack, Sink, TcpPacket
from .sender import Sender


class TcpSettings:
    """What the sockets of one simulation share. `algorithm` is "cubic" or "bbr"."""

    def __init__(self, events: EventQueue, algorithm: str, random: Callable[[], float]) -> None:
        self.events = events
        self._algorithm = algorithm
        self._random = random

    def congestion_control(self, rtt: RttEstimator, sack: Sack, max_pacing_rate: float) -> CongestionControl:
        if self._algorithm == "bbr":
            sampler = RateSampler()
            return Bbr(Scoreboard(rtt, sack, sampler), rtt, max_pacing_rate, sampler, self._random)
        return Cubic(Scoreboard(rtt, sack, None), rtt, max_pacing_rate)


class Socket(Sink):
    """Its first message stands for the SYN or the SYN-ACK, so a connection begins with an exchange of those.

    `max_pacing_rate` is SO_MAX_PACING_RATE, in bytes a second.
    """

    def __init__(
        self,
        settings: TcpSettings,
        output: Output,
        on_message: OnMessage,
        on_reset: Callable[[float], None],
        max_pacing_rate: float,
    ) -> None:
        rtt = RttEstimator()
        receiver = Receiver(settings.events, output, rtt, on_message)
        control = settings.congestion_control(rtt, receiver.sack, max_pacing_rate)
        self.receiver = receiver
        self.sender = Sender(settings.events, output, control, receiver)
        self.is_open = True
        self._peer_receiver = receiver
        self._output = output
        self._on_reset = on_reset

    def pair_with(self, peer: "Socket") -> None:
        """Make `peer` the other end, before anything is sent."""
        self._peer_receiver = peer.receiver
        self.sender.control.board.sack = peer.receiver.sack

    def write(self, size: int, token: object, now: float) -> None:
        """Send a message. Unless `token` is None, the peer's `on_message` gets it when the last byte is there."""
        if not self.is_open:
            return
        if token is not None:
            self._peer_receiver.expect(self.sender.written + size, token)
        self.sender.write(size, now)

    def close(self) -> None:
        """Discard all that is unsent, and answer whatever still comes with a reset."""
        self.is_open = False
        self.sender.close()
        self.receiver.close()

    def abort(self, now: float) -> None:
        """Close the socket, and send the peer a reset."""
        if self.is_open:
            self.close()
            self._send_reset(now)

    def _send_reset(self, now: float) -> None:
        packet = self._output.new_packet(TCP_HEADERS)
        packet.reset = True
        self._output.send(packet, now)

    def receive(self, packet: TcpPacket, now: float) -> None:
        if packet.reset:
            if self.is_open:
                self.close()
                self._on_reset(now)
        elif not self.is_open:
            self._send_reset(now)
        else:
            self.sender.receive_ack(packet, now)
            if packet.number != NONE:
                self.receiver.receive(packet, now)

"""TCP's header, the sender's record of a segment, and the interface to the network."""

from abc import ABC, abstractmethod
from typing import Final

from ..packet import Packet

NONE: Final = -1  # In place of a segment's number.


class Sack:
    """One segment that came out of order, in a list that links each to the one which came next.

    An ACK names the latest, and so reports all of them. Linux comes close to that by repeating its SACK blocks.
    """

    def __init__(self, number: int, serial: int) -> None:
        self.number = number
        self.serial = serial  # Its place in the list.
        self.next: Sack | None = None


class TcpPacket(Packet):
    """A packet with TCP's header."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.number = NONE  # That of its segment, if it has data.
        self.ack = 0  # The first segment that its sender still lacks.
        self.sack_serial = 0  # That of the latest `Sack` which it reports.
        self.dsack = NONE  # A segment that its sender has received twice.
        self.timestamp = 0.0
        self.echo = 0.0  # The timestamp that it returns.
        self.reset = False


class Output(ABC):
    """The way from a socket into the network."""

    @abstractmethod
    def new_packet(self, size: int) -> TcpPacket:
        """Return a packet to fill in. Its header may hold anything."""

    @abstractmethod
    def send(self, packet: TcpPacket, now: float) -> bool:
        """Send a packet, and return False if it was dropped at once."""


class Sink(ABC):
    """Whatever takes the packets that reach the end of a flow. It must not keep them."""

    @abstractmethod
    def receive(self, packet: TcpPacket, now: float) -> None: ...


class Segment:
    """What the sender remembers of a segment until it is acknowledged."""

    def __init__(self) -> None:
        self.size = 0  # The bytes of payload.
        self.sent_at = 0.0  # The time of its latest transmission.
        self.sacked = False
        self.lost = False
        self.retransmitted = False  # Whether it was ever sent again.
        self.retransmission_in_flight = False
        self.delivered = 0  # The segments that had been delivered by its latest transmission.
        # These are the state of the `RateSampler` at that time.
        self.delivered_at = 0.0
        self.first_sent_at = 0.0
        self.app_limited = False

"""The queue discipline, which decides which packets wait and which are dropped."""

from .packet import Packet, PacketList


class Queue(PacketList):
    """A tail-drop queue that holds `capacity` bytes: a slice's queue on a link, or a UE's buffer in a cell.

    If the capacity is lowered, what is already queued stays.
    """

    def __init__(self, capacity: float) -> None:
        super().__init__()
        self.capacity = capacity
        self.backlog = 0  # The bytes that it holds.

    def enqueue(self, packet: Packet, now: float) -> bool:
        """Add a packet, or return False if it is dropped."""
        backlog = self.backlog + packet.size
        if backlog > self.capacity:
            return False
        self.backlog = backlog
        packet.at = now
        self.append(packet)
        return True

    def dequeue(self) -> Packet:
        """Remove and return the next packet to send, which must exist."""
        packet = self.pop()
        self.backlog -= packet.size
        return packet

    def flush(self) -> list[Packet]:
        """Remove and return every packet."""
        self.backlog = 0
        return self.pop_all()

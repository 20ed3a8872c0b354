"""What the data plane knows of a packet, and the list in which it keeps them."""


class Packet:
    """The base of the emulator's real frames and the twin's simulated ones. `size` is that of the frame, in bytes."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.at = 0.0  # In a queue, this is when it came. In flight, it is when it will arrive.
        self.next: Packet | None = None


class PacketList:
    """A first-in, first-out list that links the packets themselves, so a packet can be in only one at a time."""

    def __init__(self) -> None:
        self.head: Packet | None = None
        self.tail: Packet | None = None

    def append(self, packet: Packet) -> None:
        tail = self.tail
        if tail is None:
            self.head = packet
        else:
            tail.next = packet
        self.tail = packet

    def pop(self) -> Packet:
        """Remove and return the first packet, which must exist."""
        packet = self.head
        assert packet is not None
        self.head = packet.next
        if packet.next is None:
            self.tail = None
        else:
            packet.next = None
        return packet

    def pop_all(self) -> list[Packet]:
        packets = []
        while self.head is not None:
            packets.append(self.pop())
        return packets

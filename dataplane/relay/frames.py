"""Real frames, and the way in which they enter a channel.

Frames come from the switches early and out of order, while a channel must get them in order of time.
"""

import math
from abc import ABC, abstractmethod
from typing import cast

from ..bearer import Bearer
from ..channel import Channel
from ..mac_scheduler import MacScheduler
from ..packet import Packet, PacketList
from ..wired_link import LinkSlice, WiredLink


class Frame(Packet):
    """An Ethernet frame, with the number of the TAP port at which it is to arrive."""

    def __init__(self, data: bytes, at: float) -> None:
        super().__init__(len(data))
        self.data = data
        self.at = at
        self.inlet: Inlet | None = None
        self.target = -1


class FramesByTime(PacketList):
    """Frames in order of `at`. Those that come together are usually in order, which makes adding them cheap."""

    def __init__(self) -> None:
        super().__init__()
        self._last_added: Packet | None = None

    def add(self, frame: Frame) -> None:
        head = self.head
        tail = self.tail
        before = self._last_added
        self._last_added = frame
        if head is None or tail is None or tail.at <= frame.at:
            self.append(frame)
            return
        if frame.at < head.at:
            frame.next = head
            self.head = frame
            return
        if before is None or before.at > frame.at:
            before = head
        after = before.next
        while after is not None and after.at <= frame.at:
            before = after
            after = after.next
        frame.next = after
        before.next = frame

    def first_time(self) -> float:
        return math.inf if self.head is None else self.head.at

    def take(self) -> Frame:
        """Remove and return the first frame, which must exist."""
        self._last_added = None
        return cast(Frame, self.pop())


class Feed:
    """A channel, with the frames that are on their way to it."""

    def __init__(self, channel: Channel, ends_at_switch: bool) -> None:
        self.channel = channel
        self.ends_at_switch = ends_at_switch
        self.is_busy = False  # Whether the relay has it in its list of those that may hold frames.
        self.offered = FramesByTime()

    def catch_up(self, until: float) -> None:
        """Give the channel the frames that reach it by that time, and have it make its transmissions."""
        while self.offered.first_time() <= until:
            frame = self.offered.take()
            assert frame.inlet is not None
            frame.inlet.enqueue(frame)
        self.channel.advance(until)

    def next_event(self) -> float:
        """Return the earliest time at which a frame may reach the far end, or infinity if there is none."""
        soonest = self.channel.next_event()
        if self.channel.in_flight.head is not None:
            return soonest
        return min(soonest, self.offered.first_time() + self.channel.min_delay)


class Inlet(ABC):
    """One of a channel's queues, whose frames arrive at the TAP port `target`."""

    def __init__(self, feed: Feed, target: int) -> None:
        self.feed = feed
        self.target = target

    @abstractmethod
    def enqueue(self, frame: Frame) -> None: ...


class LinkInlet(Inlet):
    def __init__(self, feed: Feed, target: int, link: WiredLink, link_slice: LinkSlice) -> None:
        super().__init__(feed, target)
        self._link = link
        self._link_slice = link_slice

    def enqueue(self, frame: Frame) -> None:
        self._link.enqueue(self._link_slice, frame, frame.at)


class BearerInlet(Inlet):
    def __init__(self, feed: Feed, target: int, mac: MacScheduler, bearer: Bearer) -> None:
        super().__init__(feed, target)
        self.bearer = bearer
        self._mac = mac

    def enqueue(self, frame: Frame) -> None:
        self._mac.enqueue(self.bearer, frame, frame.at)

    def release(self, now: float) -> list[Frame]:
        """Take back every frame that it has not delivered, in order, each with the time at which to offer it again."""
        self.feed.catch_up(now)
        frames = [cast(Frame, packet) for packet in self._mac.release(self.bearer, now)]
        for frame in frames:
            frame.at = now
        others = FramesByTime()
        while self.feed.offered.head is not None:
            frame = self.feed.offered.take()
            if frame.inlet is self:
                frames.append(frame)
            else:
                others.add(frame)
        self.feed.offered = others
        return frames

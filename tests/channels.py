"""Drives one channel as the link engine does, with frames that are offered ahead of their time."""

import math

from opticnerve.dataplane.relay.frames import BearerInlet, Feed, Frame, LinkInlet

FRAME = bytes(1250)  # 10,000 bits


class Driver:
    def __init__(self, channel):
        self.channel = channel
        self.feed = Feed(channel, False)

    def queue(self, parameters, target=0):
        self.link_slice = self.channel.add_slice(parameters)
        return LinkInlet(self.feed, target, self.channel, self.link_slice)

    def bearer(self, cell_slice, cqi, target=0):
        return BearerInlet(self.feed, target, self.channel, self.channel.add_bearer(str(target), cell_slice, cqi))

    def offer(self, offers):
        for at, inlet, data in offers:
            frame = Frame(data, at)
            frame.inlet = inlet
            frame.target = inlet.target
            self.feed.offered.add(frame)

    def arrivals(self, now):
        """Return the time, the bytes and the target of each frame that has arrived."""
        self.feed.catch_up(now - self.channel.min_delay)
        frames = iter(lambda: self.channel.take_arrival(now), None)
        return [(frame.at, frame.data, frame.target) for frame in frames]

    def drain(self):
        arrived = []
        while (wake := self.feed.next_event()) < math.inf:
            arrived += self.arrivals(wake + 1e-9)
        return arrived

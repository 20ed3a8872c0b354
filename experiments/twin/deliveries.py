"""Counts the bytes that reach their destinations during a run's `duration`."""

from collections import defaultdict

from ...topologies.network import Endpoint, Network


class Deliveries:
    def __init__(self, network: Network, duration: float, bins: int) -> None:
        self.by_slice = {name: [0.0] * bins for name in network.slices}
        self.by_device: dict[str, float] = defaultdict(float)
        self._scale = bins / duration

    def book(self, sender: Endpoint, size: float, start: float, end: float) -> None:
        """Spread evenly over that time."""
        bins, start, end = self.by_slice[str(sender.slice)], start * self._scale, end * self._scale
        if (first := int(start)) >= len(bins):
            return
        if end <= first + 1:
            bins[first] += size
            counted = size
        else:
            each, last = size / (end - start), min(end, len(bins))
            for index in range(first, min(int(last) + 1, len(bins))):
                bins[index] += each * (min(last, index + 1) - max(start, index))
            counted = each * (last - start)
        self.by_device[sender.name] += counted

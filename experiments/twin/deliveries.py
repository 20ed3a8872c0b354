"""Counts the bytes that reach their destinations during a run's `duration`."""

from collections import defaultdict

from ...topologies.network import Endpoint, Network


class Deliveries:
    """Uplink bytes by slice and bin and by device, and downlink bytes by slice and bin."""

    def __init__(self, network: Network, duration: float, bins: int) -> None:
        self.by_slice = {name: [0.0] * bins for name in network.slices}
        self.by_device: dict[str, float] = defaultdict(float)
        self.downlink = {name: [0.0] * bins for name in network.slices}
        self._network = network
        self._bins_per_second = bins / duration

    def count(self, client: Endpoint, server: Endpoint, size: float, start: float, end: float) -> None:
        """Count what a client sent to its server."""
        if self._network.is_downlink(server):
            self._spread(self.downlink[str(client.slice)], size, start, end)
        if self._network.is_uplink(client, server):
            self.by_device[client.name] += self._spread(self.by_slice[str(client.slice)], size, start, end)

    def count_reply(self, client: Endpoint, size: float, start: float, end: float) -> None:
        """Count what came back to a client."""
        if self._network.is_downlink(client):
            self._spread(self.downlink[str(client.slice)], size, start, end)

    def _spread(self, bins: list[float], size: float, start: float, end: float) -> float:
        """Spread the bytes evenly over that time, and return those that fell within the run."""
        start *= self._bins_per_second
        end *= self._bins_per_second
        first = int(start)
        if first >= len(bins):
            return 0
        if end <= first + 1:
            bins[first] += size
            return size
        per_bin = size / (end - start)
        last = min(end, len(bins))
        for index in range(first, min(int(last) + 1, len(bins))):
            bins[index] += per_bin * (min(last, index + 1) - max(start, index))
        return per_bin * (last - start)

"""Decides which of a run's totals the traffic between two endpoints counts in. Both backends count by this."""

from ..dataplane.counting import Deliveries, FlowCounter
from .network import Endpoint, Network


class TrafficCounts:
    """The bytes that are delivered during a run, by slice and bin. A frame belongs to its client's slice."""

    def __init__(self, network: Network, duration: float, bins: int) -> None:
        self.deliveries = Deliveries(duration, bins)
        self.uplink = {name: [0] * bins for name in network.slices}
        self.downlink = {name: [0] * bins for name in network.slices}
        self._network = network
        self._servers = {conversation.server for conversation in network.conversations}
        self._counters: dict[tuple[Endpoint, Endpoint], FlowCounter] = {}

    def _is_uplink(self, source: Endpoint, receiver: Endpoint) -> bool:
        return receiver in self._servers and bool(source.slice) and self._network.is_uplink(source, receiver)

    def counter(self, source: Endpoint, receiver: Endpoint) -> FlowCounter:
        """Return the counter for the frames that reach `receiver` from `source`."""
        if (source, receiver) not in self._counters:
            client = source if receiver in self._servers else receiver
            totals = []
            if self._is_uplink(source, receiver):
                totals.append(self.uplink[str(source.slice)])
            if client.slice and self._network.is_downlink(receiver):
                totals.append(self.downlink[client.slice])
            self._counters[source, receiver] = FlowCounter(totals)
        return self._counters[source, receiver]

    def finish(self) -> dict[str, int]:
        """Bring the bins up to date, and return the uplink bytes that each device has delivered."""
        self.deliveries.flush()
        by_device = {name: 0 for name, endpoint in self._network.endpoints.items() if endpoint.slice}
        for (source, receiver), counter in self._counters.items():
            if self._is_uplink(source, receiver):
                by_device[source.name] += counter.delivered
        return by_device

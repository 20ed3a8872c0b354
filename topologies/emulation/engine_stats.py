"""What the link engine measures: the traffic that it delivers, and how late it is."""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..network import Network

LATENESS_TOLERANCE = 0.005  # A frame counts as late if it is more than this many seconds behind its due time.
_BUCKETS_PER_SECOND = 20_000  # This is the resolution of the lateness histogram, which spans 0.1 s.
_HISTOGRAM_LIMIT = 0.099  # Anything later goes into the last bucket.
_SOURCE_ADDRESS = slice(26, 30)
_TYPE_OF_SERVICE = 15

_BinsBySource = dict[bytes, list[int]]


@dataclass(frozen=True)
class MeasurementWindow:
    """The period over which delivered traffic is counted, in equal bins. Events and traces count from its start."""

    start: float
    duration: float = math.inf
    bins: int = 1


class EngineStats:
    """The running counts of one engine. `EngineReport` explains the fields that the two share."""

    def __init__(self, network: Network, window: MeasurementWindow) -> None:
        self.window = window
        self.since = time.monotonic()
        self.delivered = {name: [0] * window.bins for name, endpoint in network.endpoints.items() if endpoint.slice}
        self.downlink = {name: [0] * window.bins for name in network.slices}
        self._counters = self._find_counters(network)
        self.unmarked = 0
        self.spilled = 0
        self.lateness_histogram = [0] * (_BUCKETS_PER_SECOND // 10)
        self.lateness_max = 0.0
        self.stalled_seconds = 0.0
        self.dropped: dict[str, dict[str, int]] = {}
        self.waits: dict[str, dict[str, float]] = {}

    def _find_counters(self, network: Network) -> dict[str, list[_BinsBySource]]:
        """Return, by receiver, the bins for each source address in each direction that its frames count in.

        A frame belongs to its client's slice. Receivers share these tables, as there may be hundreds.
        """
        clients = {one.address.packed: one for one in network.endpoints.values() if one.slice}
        from_clients = {address: self.downlink[str(client.slice)] for address, client in clients.items()}
        addresses = [one.address.packed for one in network.endpoints.values()]
        from_servers = {name: dict.fromkeys(addresses, bins) for name, bins in self.downlink.items()}
        uplinks: dict[bool, _BinsBySource] = {}  # By whether the server is a UE.
        servers = {conversation.server for conversation in network.conversations}
        counters: dict[str, list[_BinsBySource]] = {name: [] for name in network.endpoints}
        for name, receiver in network.endpoints.items():
            if network.is_downlink(receiver):
                counters[name].append(from_clients if receiver in servers else from_servers[str(receiver.slice)])
            if receiver in servers:
                is_ue = bool(receiver.cells)
                if is_ue not in uplinks:
                    senders = (client for client in clients.values() if network.is_uplink(client, receiver))
                    uplinks[is_ue] = {sender.address.packed: self.delivered[sender.name] for sender in senders}
                counters[name].append(uplinks[is_ue])
        return counters

    def record_lateness(self, now: float, due_times: Sequence[float]) -> None:
        """Add a batch of frames to the lateness histogram.

        If all are well within the tolerance, each counts as being as late as the worst, which saves looking at each.
        """
        histogram = self.lateness_histogram
        worst = now - min(due_times)
        self.lateness_max = max(self.lateness_max, worst)
        if worst < LATENESS_TOLERANCE / 5:
            histogram[max(int(worst * _BUCKETS_PER_SECOND), 0)] += len(due_times)
            return
        for due in due_times:
            if due > now:
                histogram[0] += 1
            elif now - due < _HISTOGRAM_LIMIT:
                histogram[int((now - due) * _BUCKETS_PER_SECOND)] += 1
            else:
                histogram[-1] += 1

    def record_stall(self, seconds: float) -> None:
        """Note that the engine woke that much later than it meant to."""
        self.stalled_seconds += seconds - LATENESS_TOLERANCE
        self.lateness_max = max(self.lateness_max, seconds)

    def record_delivery(self, receiver: str, due_times: Sequence[float], frames: Sequence[bytes]) -> None:
        """Count frames that have reached an endpoint."""
        start = self.window.start
        bin_count = self.window.bins
        bins_per_second = bin_count / self.window.duration
        for bins_by_source in self._counters[receiver]:
            for due, frame in zip(due_times, frames, strict=True):
                if due < start:
                    continue
                index = int((due - start) * bins_per_second)
                bins = bins_by_source.get(frame[_SOURCE_ADDRESS])
                if bins and index < bin_count:
                    bins[index] += len(frame)
                    if frame[_TYPE_OF_SERVICE] < 4:  # The DSCP is 0, and only the ECN bits may be set.
                        self.unmarked += len(frame)


@dataclass(frozen=True)
class EngineReport:
    """The statistics of all of a network's engines together."""

    real_time: bool
    frames: int  # A frame counts once at each hop.
    late_frames: int
    spilled: int  # Frames that the host dropped because it fell behind, and that no emulated link would have.
    lateness_p50: float
    lateness_p99: float
    lateness_max: float
    stalled_share: float  # The share of the time in which a new frame would have been late.
    delivered: dict[str, list[int]]  # Uplink bytes, by sender and bin.
    downlink: dict[str, list[int]]  # Downlink bytes, by slice and bin.
    unmarked: int  # The bytes, in both directions, that had no DSCP.
    dropped: dict[str, dict[str, int]]  # Frames, by channel and cause.
    waits: dict[str, dict[str, float]]  # The mean seconds in a queue, by channel and slice.


def _sum_columns(rows: Sequence[Sequence[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def combine_stats(engines: Sequence[EngineStats], real_time: bool, kernel_drops: int) -> EngineReport:
    """Add up the statistics of the engines, and the frames that the kernel dropped outside them."""
    cumulative = list(accumulate(_sum_columns([stats.lateness_histogram for stats in engines])))
    frames = cumulative[-1]
    lateness_max = max(stats.lateness_max for stats in engines)

    def lateness_quantile(share: float) -> float:
        return min((bisect_left(cumulative, share * frames) + 1) / _BUCKETS_PER_SECOND, lateness_max)

    return EngineReport(
        real_time=real_time,
        frames=frames,
        late_frames=frames - cumulative[round(LATENESS_TOLERANCE * _BUCKETS_PER_SECOND) - 1],
        spilled=kernel_drops + sum(stats.spilled for stats in engines),
        lateness_p50=lateness_quantile(0.5),
        lateness_p99=lateness_quantile(0.99),
        lateness_max=lateness_max,
        stalled_share=max(stats.stalled_seconds / (time.monotonic() - stats.since) for stats in engines),
        delivered={name: _sum_columns([stats.delivered[name] for stats in engines]) for name in engines[0].delivered},
        downlink={name: _sum_columns([stats.downlink[name] for stats in engines]) for name in engines[0].downlink},
        unmarked=sum(stats.unmarked for stats in engines),
        dropped={
            name: {cause: sum(stats.dropped[name][cause] for stats in engines) for cause in causes}
            for name, causes in engines[0].dropped.items()
        },
        waits={name: waits for stats in engines for name, waits in stats.waits.items() if waits},
    )

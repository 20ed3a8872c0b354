"""What the link engine measures: the traffic that it delivers, and how late it is."""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..network import Network

TOLERANCE = 0.005  # seconds; anything later than this counts as late
_STEPS = 20_000  # of the lateness histogram, in a second
_SOURCE_ADDRESS, _TYPE_OF_SERVICE = slice(26, 30), 15


@dataclass(frozen=True)
class Window:
    """Events and traces count from its start, and delivered traffic is counted over it."""

    start: float
    duration: float = math.inf
    bins: int = 1


class EngineStats:
    def __init__(self, network: Network, window: Window) -> None:
        self.window, self.since = window, time.monotonic()
        self.delivered = {name: [0] * window.bins for name, endpoint in network.endpoints.items() if endpoint.slice}
        self.downlink = {name: [0] * window.bins for name in network.slices}
        self._counters = self._find_counters(network)
        self.unmarked = self.spilled = 0
        self.lateness = [0] * (_STEPS // 10)
        self.latest = self.stalled = 0.0
        self.dropped: dict[str, dict[str, int]] = {}
        self.waits: dict[str, dict[str, float]] = {}

    def _find_counters(self, network: Network) -> dict[str, list[dict[bytes, list[int]]]]:
        """Return, by receiver, the bins for each source address in each direction that its frames count in.

        A frame belongs to its client's slice. Receivers share these tables, as there may be hundreds.
        """
        devices = {one.address.packed: one for one in network.endpoints.values() if one.slice}
        from_clients = {address: self.downlink[str(device.slice)] for address, device in devices.items()}
        addresses = [one.address.packed for one in network.endpoints.values()]
        from_servers = {name: dict.fromkeys(addresses, bins) for name, bins in self.downlink.items()}
        uplinks: dict[bool, dict[bytes, list[int]]] = {}
        servers = {talk.server for talk in network.conversations}
        counters: dict[str, list[dict[bytes, list[int]]]] = {name: [] for name in network.endpoints}
        for name, receiver in network.endpoints.items():
            if network.is_downlink(receiver):
                counters[name].append(from_clients if receiver in servers else from_servers[str(receiver.slice)])
            if receiver in servers:
                if (on_cell := bool(receiver.cells)) not in uplinks:
                    senders = (one for one in devices.values() if network.is_uplink(one, receiver))
                    uplinks[on_cell] = {one.address.packed: self.delivered[one.name] for one in senders}
                counters[name].append(uplinks[on_cell])
        return counters

    def time(self, now: float, dues: Sequence[float]) -> None:
        """Frames well within the tolerance count as being as late as the earliest due, which saves looking at each."""
        worst = now - min(dues)
        self.latest = max(self.latest, worst)
        if worst < TOLERANCE / 5:
            self.lateness[max(int(worst * _STEPS), 0)] += len(dues)
            return
        for due in dues:
            self.lateness[0 if due > now else int((now - due) * _STEPS) if now - due < 0.099 else -1] += 1

    def stall(self, seconds: float) -> None:
        self.stalled += seconds - TOLERANCE
        self.latest = max(self.latest, seconds)

    def count(self, receiver: str, dues: Sequence[float], frames: Sequence[bytes]) -> None:
        """Count frames that have reached an endpoint."""
        start, count, scale = self.window.start, self.window.bins, self.window.bins / self.window.duration
        for bins_of in self._counters[receiver]:
            for due, frame in zip(dues, frames, strict=True):
                if (
                    due >= start
                    and (at := int((due - start) * scale)) < count
                    and (bins := bins_of.get(frame[_SOURCE_ADDRESS]))
                ):
                    bins[at] += len(frame)
                    if frame[_TYPE_OF_SERVICE] < 4:
                        self.unmarked += len(frame)


@dataclass(frozen=True)
class EngineReport:
    real_time: bool
    frames: int  # counted at each hop
    late_frames: int
    spilled: int  # frames that the host dropped for want of time, which no link was meant to
    lateness_p50: float
    lateness_p99: float
    lateness_max: float
    stalled_share: float  # of the time, in which a new frame would have waited longer than TOLERANCE
    delivered: dict[str, list[int]]  # bytes of uplink, by their sender and by bin
    downlink: dict[str, list[int]]  # bytes, by slice and by bin
    unmarked: int  # of the bytes of both
    dropped: dict[str, dict[str, int]]  # frames, by channel and cause
    waits: dict[str, dict[str, float]]  # mean seconds in a queue, by channel and slice


def _add(rows: Sequence[Sequence[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def report_on(tallies: Sequence[EngineStats], real_time: bool, spilled_elsewhere: int) -> EngineReport:
    totals, latest = list(accumulate(_add([tally.lateness for tally in tallies]))), max(t.latest for t in tallies)
    p50, p99 = (min((bisect_left(totals, share * totals[-1]) + 1) / _STEPS, latest) for share in (0.5, 0.99))
    return EngineReport(
        real_time=real_time,
        frames=totals[-1],
        late_frames=totals[-1] - totals[round(TOLERANCE * _STEPS) - 1],
        spilled=spilled_elsewhere + sum(tally.spilled for tally in tallies),
        lateness_p50=p50,
        lateness_p99=p99,
        lateness_max=latest,
        stalled_share=max(tally.stalled / (time.monotonic() - tally.since) for tally in tallies),
        delivered={name: _add([tally.delivered[name] for tally in tallies]) for name in tallies[0].delivered},
        downlink={name: _add([tally.downlink[name] for tally in tallies]) for name in tallies[0].downlink},
        unmarked=sum(tally.unmarked for tally in tallies),
        dropped={
            name: {cause: sum(tally.dropped[name][cause] for tally in tallies) for cause in causes}
            for name, causes in tallies[0].dropped.items()
        },
        waits={name: waits for tally in tallies for name, waits in tally.waits.items() if waits},
    )

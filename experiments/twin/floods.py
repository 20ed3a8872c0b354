"""UDP traffic. It loads the pipes as streams, and what gets through is worked out afterwards, span by span."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...dataplane.constants import FULL_FRAME
from ...topologies.network import Endpoint
from .connection import World
from .lane import Hop, Lane
from .path import Path
from .pipe import Pipe
from .sharing import share_out

_STEADY = 0.01  # a load that has changed by less than this share is left as it is


@dataclass(eq=False)
class _Group:
    """Devices that send at one rate by one path."""

    path: Path
    each: float  # bytes a second
    server: Endpoint
    devices: list[Endpoint] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)  # of all of them, into each hop and out of the last
    loads: list[float] = field(default_factory=list)  # what each hop has been told


def _passing(entries: Sequence[tuple[_Group, int]], share: float, fifo: bool) -> Iterable[tuple[_Group, int, float]]:
    """The share of each group's load that a lane lets through. A cell serves the least demanding devices in full."""

    def work(entry: tuple[_Group, int]) -> float:
        return entry[0].rates[entry[1]] / entry[0].path.hops[entry[1]].rate

    def weight(entry: tuple[_Group, int]) -> float:
        return work(entry) if fifo else len(entry[0].devices) * entry[0].path.hops[entry[1]].weight

    active = sorted((entry for entry in entries if work(entry)), key=lambda entry: work(entry) / weight(entry))
    weights = sum(map(weight, active))
    for entry in active:
        got = min(work(entry), share * weight(entry) / max(weights, weight(entry)))
        share, weights = share - got, weights - weight(entry)
        yield *entry, got / work(entry)


class Floods:
    def __init__(self, world: World) -> None:
        self._world = world
        self._senders: dict[tuple[Endpoint, object], tuple[Endpoint, float]] = {}
        self._groups: list[_Group] = []
        self._lanes: dict[Pipe, dict[Lane, list[tuple[_Group, int]]]] = {}
        self._settled_at = 0.0
        self._totals: dict[Path, float] = {}
        self._tcp: dict[Lane, float] = {}  # its work a second in the last span
        self._offered: dict[Hop, float] = defaultdict(float)  # bytes so far
        self._started: dict[Path, float] = defaultdict(float)  # likewise, past the device's own cell

    def set(self, devices: Iterable[Endpoint], server: Endpoint, each: float, reason: object) -> None:
        """Starts them at so many bytes a second, or with 0 stops what they began for that reason."""
        network = self._world.fabric.network
        for device in devices:
            if not each:
                self._senders.pop((device, reason), None)
                continue
            self._senders[device, reason] = server, each
            for end in (device, server):
                if self.regroup not in (watchers := self._world.fabric.watchers[end]):
                    watchers.append(self.regroup)
            if device.cell is None and network.slicing and (limit := network.slices[str(device.slice)].limit):
                self._senders[device, reason] = server, min(each, limit / 8)  # by the meter at its port
        self.regroup(0)

    def getting_through(self, device: Endpoint) -> tuple[float, float]:
        """Bytes a second that it sends, and that reach its switch."""
        groups = [group for group in self._groups if device in group.devices]
        reaching = (group.rates[bool(device.cell)] / len(group.devices) for group in groups)
        return sum(group.each for group in groups), sum(reaching)

    def counters(self, now: float) -> tuple[dict[Hop, float], dict[Path, float]]:
        """Bytes so far that were offered to each hop, and that set out on each path."""
        offered, started, span = self._offered.copy(), self._started.copy(), now - self._settled_at
        for group in self._groups:
            started[group.path] += group.rates[bool(group.devices[0].cell)] * span
            for hop, rate in zip(group.path.hops, group.rates, strict=False):
                offered[hop] += rate * span
        return offered, started

    def entering(self) -> float:
        """Bytes a second that reach the switches."""
        return sum(group.rates[bool(group.devices[0].cell)] for group in self._groups)

    def keep_settling(self, step: float) -> Generator[Any, None, None]:
        while True:
            yield self._world.clock.timeout(step)
            self.settle()

    def regroup(self, _: float) -> None:
        self.settle()
        for group in self._groups:
            self._load(group, [0] * len(group.loads))
        groups: dict[tuple[Path, float, Endpoint], _Group] = {}
        for (device, _reason), (server, each) in self._senders.items():
            if device not in self._world.fabric.barred:
                path = self._world.fabric.path(device, server, str(device.slice))
                groups.setdefault((path, each, server), _Group(path, each, server)).devices.append(device)
        self._groups, self._lanes = list(groups.values()), defaultdict(lambda: defaultdict(list))
        for group in self._groups:
            group.rates = [group.each * len(group.devices)] * (len(group.path.hops) + 1)
            group.loads = [0] * len(group.path.hops)
            for index, hop in enumerate(group.path.hops):
                self._lanes[hop.pipe][hop.lane].append((group, index))
        self._flow(self._settled_at, None)
        for pipe in self._lanes:
            for sender in pipe.long_senders():
                sender.disturb()

    def _load(self, group: _Group, rates: Sequence[float]) -> None:
        for index, (hop, old, new) in enumerate(zip(group.path.hops, group.loads, rates, strict=False)):
            if abs(new - old) > _STEADY * old or (old and not new):
                senders = len(group.devices) * (bool(new) - bool(old))
                hop.pipe.stream(hop, new - old, senders, self._world.clock.now, flood=True)
                group.loads[index] = new

    def _divide(self, pipe: Pipe, speed: float) -> bool:
        """Returns whether anything that leaves it has changed."""
        lanes, wants, changed = self._lanes[pipe], [], False
        for lane in pipe.lanes:
            offered = sum(group.rates[index] / group.path.hops[index].rate for group, index in lanes.get(lane, ()))
            demand = min(offered + self._tcp.get(lane, 0), lane.limit / lane.rate)
            wants.append((lane.priority, lane.guaranteed / lane.rate / speed, demand / speed))
        for lane, share in zip(pipe.lanes, share_out(wants), strict=True):
            left = max(share * speed - self._tcp.get(lane, 0), 0)
            shares = {
                (group, index): passing for group, index, passing in _passing(lanes.get(lane, ()), left, pipe.fifo)
            }
            for group, index in lanes.get(lane, ()):
                kept = shares.get((group, index), 0) * (1 - pipe.medium.loss) * (group.path.broken_at is not pipe)
                changed |= abs(group.rates[index] * kept - group.rates[index + 1]) > 1e-6 * group.rates[0]
                group.rates[index + 1] = group.rates[index] * kept
        return changed

    def _flow(self, start: float, end: float | None) -> None:
        speeds = {pipe: pipe.speed(start, end) for pipe in self._lanes}
        for _ in range(max((len(group.rates) for group in self._groups), default=0)):
            if not any([self._divide(pipe, speed) for pipe, speed in speeds.items()]):  # noqa: C419
                break
        for group in self._groups:
            self._load(group, group.rates)

    def _measure_tcp(self, now: float, span: float) -> None:
        self._tcp = defaultdict(float)
        for path in self._world.fabric.all_paths.values():
            if (total := path.total(now)) != (before := self._totals.get(path, 0)):
                self._totals[path] = total
                for hop in path.hops:
                    self._tcp[hop.lane] += max(total - before, 0) / hop.rate / span

    def settle(self) -> None:
        """Books what got through since the last time."""
        start, now = self._settled_at, self._world.clock.now
        if (span := now - start) <= 0:
            return
        self._settled_at = now
        if not self._groups:
            self._totals = {path: path.total(now) for path in self._world.fabric.all_paths.values()}
            return
        self._measure_tcp(now, span)
        self._flow(start, now)
        for group in self._groups:
            path, arriving = group.path, group.rates[-1] * span / len(group.devices)
            self._started[path] += group.rates[bool(group.devices[0].cell)] * span
            for device in group.devices:
                self._world.deliveries.count(device, group.server, arriving, start + path.delay, now + path.delay)
            for hop, entering, leaving in zip(path.hops, group.rates, group.rates[1:], strict=False):
                self._offered[hop] += entering * span
                _count_drops(path, hop, entering * span / FULL_FRAME, leaving * span / FULL_FRAME)


def _count_drops(path: Path, hop: Hop, entering: float, leaving: float) -> None:
    if path.broken_at is hop.pipe:
        path.severed += entering
    elif (loss := hop.pipe.medium.loss) < 1:
        path.overflowed[hop] += max(entering - leaving / (1 - loss), 0)
        path.lost += leaving / (1 - loss) - leaving
    else:
        path.lost += entering

"""Where late images spent their time: in which stage, and on which link, cell or node."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ..controller.routing import Demand, Router
from ..topologies.network import Network, Trunk
from ..topologies.radio import DIRECTIONS
from .records import REAL, STAGES, Request, Run
from .scenario import Scenario, members

_NETWORK_STAGES = ("uplink", "downlink")
_SLOWEST_SHARE = 0.05  # of the answered images, which stand in for those that left no trace


class Blame(NamedTuple):
    stage: str | None
    place: str | None
    text: str


class _Channel(NamedTuple):
    name: str
    place: str
    slice: str
    delay: float


def _outages(network: Network, run: Run) -> Iterator[tuple[str, float, float]]:
    """What was down, from when to when. A link counts while it left some traffic no path, or is not yet seen."""
    since: dict[str, float] = {}
    cameras = {talk.client.name for talk in network.conversations}
    spans = []
    for change in network.changes:
        links = [f"link {trunk.name}" for trunk in network.trunks_of.get(change, ())]
        for place in links or [f"{'camera' if change.name in cameras else 'cloud'} {change.name}"] * (
            change.kind in ("kill", "restart")
        ):
            if change.kind not in ("restore_link", "restart"):
                since.setdefault(place, change.at)
            elif place in since:
                spans.append((place, since.pop(place), change.at))
    for place, start, end in (*spans, *((place, start, math.inf) for place, start in since.items())):
        seen = {moment.kind for moment in run.timeline if start <= moment.at_s <= end}
        if not place.startswith("link") or "no_path" in seen or "reroute" not in seen:
            yield place, start, end


def _trunks(cameras: set[str], scenario: Scenario, run: Run) -> tuple[set[tuple[Trunk, str]], set[tuple[Trunk, str]]]:
    """With their slices: those of the cameras' first paths, and all that they may have used."""
    network = scenario.network
    router = Router(network, scenario.controller.routing)
    talks = [talk for talk in network.conversations if talk.client.name in cameras]
    demands = {Demand(talk.slice, port.switch, talk.server.port.switch) for talk in talks for port in talk.client.ports}
    demands |= {Demand(name, target, source) for name, source, target in demands}
    paths = router.plan().paths.items()
    first = {(trunk, demand.slice) for demand, path in paths if demand in demands for trunk in router.trunks(path)}
    if not any(moment.kind in ("fail_link", "blackhole_link", "rebalance") for moment in run.timeline):
        return first, first
    return first, {(trunk, name) for trunk in network.trunks for name in {demand.slice for demand in demands}}


def _channels(cameras: set[str], trunks: set[tuple[Trunk, str]], network: Network) -> Iterator[_Channel]:
    for trunk, name in trunks:
        yield from (_Channel(trunk.channel(end), f"link {trunk.name}", name, trunk.link.delay) for end in trunk.ends)
    for cell, member in {
        (cell, network.endpoints[one].slice) for one in cameras for cell in network.endpoints[one].cells
    }:
        for word in DIRECTIONS.values():
            yield _Channel(f"{cell} {word}", f"cell {cell}", str(member), network.cells[cell].delay)


def _in_the_network(crossed: Iterable[_Channel], run: Run, waits_only: bool) -> tuple[str | None, str]:
    channels = sorted(one for one in crossed if one.slice in run.waits.get(one.name, ()))
    if not channels:
        return None, "with no link or cell on their way"
    each = {channel: run.waits[channel.name][channel.slice] + channel.delay * (not waits_only) for channel in channels}
    slowest = max(each, key=each.__getitem__)
    text = f"where {slowest.place} held frames longest, {each[slowest] * 1000:.1f} ms each"
    losses = Counter[str]()
    for name, place in {(channel.name, channel.place) for channel in channels}:
        losses[place] += run.dropped[name]["lost"] + run.dropped[name]["severed"]
    lossy, lost = max(sorted(losses.items()), key=lambda entry: entry[1])
    return slowest.place, text + f", and {lossy} lost {lost:,} frames" * bool(lost)


def _at_a_node(stage: str, late: Sequence[Request], scenario: Scenario) -> str:
    cameras = Counter(request.camera for request in late)
    places = Counter[str]()
    for group, spec in scenario.cameras.items():
        place = f"cameras {group}" if stage == "edge" else f"cloud {scenario.cloud_of(spec)}"
        places[place] += sum(cameras[name] for name in members(group, spec.count))
    return places.most_common(1)[0][0]


def _cut_off(late: Sequence[Request], first: set[tuple[Trunk, str]], scenario: Scenario, run: Run) -> Blame | None:
    """If most of them were caught by a dead link or cloud of theirs, or came from confined cameras."""
    theirs = {_at_a_node("cloud", late, scenario), *(f"link {trunk.name}" for trunk, _ in first)}
    spans = list(_outages(scenario.network, run))
    caught = Counter(
        place
        for one in late
        for place in {place for place, start, end in spans if one.captured < end and one.captured + one.latency > start}
        if place in theirs or place == f"camera {one.camera}"
    )
    for place, count in sorted(caught.items(), key=lambda entry: (-entry[1], entry[0]))[:1]:
        if count > len(late) / 2:
            stage = "edge" if place.startswith("camera") else "uplink"
            return Blame(stage, place, f"they waited in the {stage} stage while {place} was down")
    confined = {moment.subject for moment in run.timeline if moment.kind == "confine"}
    if sum(one.camera in confined for one in late) > len(late) / 2:
        return Blame("uplink", _at_a_node("edge", late, scenario), "the controller had confined their camera")
    return None


def blame(
    late: Sequence[Request],
    everyone: Sequence[Request],
    scenario: Scenario,
    run: Run,
    stage: str | None = None,
    waits_only: bool = False,
) -> Blame:
    """With `waits_only`, what a stage takes even for the quickest of `everyone` is not held against it."""
    answered = [request for request in everyone if request.status == "answered"]
    timed = [request for request in late if request.status == "answered"]
    whose = "they"
    if not timed:
        slowest = sorted(answered, key=lambda request: request.latency)
        timed, whose = slowest[int(len(slowest) * (1 - _SLOWEST_SHARE)) :], "the slowest answered ones"
    cameras = {request.camera for request in late}
    first, used = _trunks(cameras, scenario, run)
    if (found := _cut_off(late, first, scenario, run)) and stage in (None, found.stage):
        return found
    if sum(not request.stage_ends for request in late) > len(late) / 2:
        return Blame("edge", place := _at_a_node("edge", late, scenario), f"most never left the edge stage, at {place}")
    if not timed:
        return Blame(None, None, "none was answered, so no stage could be timed")
    means = dict(zip(STAGES, map(fmean, zip(*(request.stages for request in timed), strict=True)), strict=True))
    least = zip(STAGES, map(min, zip(*(request.stages for request in answered), strict=True)), strict=True)
    charged = {name: means[name] - quickest * waits_only for name, quickest in least}
    stage = stage or max(charged, key=charged.__getitem__)
    text = f"{whose} spent {means[stage] * 1000:,.0f} of {sum(means.values()) * 1000:,.0f} ms in the {stage} stage"
    if stage not in _NETWORK_STAGES:
        return Blame(stage, node := _at_a_node(stage, late, scenario), f"{text}, at {node}")
    if run.backend == REAL:
        return Blame(stage, None, f"{text}, which here is the network both ways")
    link, detail = _in_the_network(_channels(cameras, used, scenario.network), run, waits_only)
    return Blame(stage, link, f"{text}, {detail}")

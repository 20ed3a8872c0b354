"""Where late images spent their time: in which stage, and on which link, cell or node."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ...topologies.network import Network
from .evidence import Evidence
from ..scenario.paths import Hop
from .measurements import REAL, STAGES, Request, Run
from ..scenario.model import Scenario

_NETWORK_STAGES = ("uplink", "downlink")
_SMALL_SHARE = 0.1
_SLOWEST_SHARE = 0.05  # of the answered images, which stand in for those that left no trace


class Bottleneck(NamedTuple):
    stage: str | None
    place: str | None
    text: str


def _outages(network: Network, run: Run) -> Iterator[tuple[str, float, float]]:
    """What was down, from when to when. A link counts while it left some traffic no path, or is not yet seen."""
    since: dict[str, float] = {}
    cameras = {talk.client.name for talk in network.conversations}
    spans = []
    for change in network.changes:
        links = [f"link {link.name}" for link in network.links_of.get(change, ())]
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


def _commonest(places: Counter[str]) -> tuple[str, str]:
    """Return the place that most of the late images had in common, and a phrase for it.

    Where there is none, the fault lies with all of them, and naming the worst alone would mislead.
    """
    total = places.total()
    place, count = min(places.items(), key=lambda entry: (-entry[1], entry[0]))
    if count == total:
        return place, place
    if count > total / 2:
        return place, f"{place} (for {count:,} of {total:,})"
    kinds = sorted({name.partition(" ")[0] for name in places})
    several = (
        f"{len(places)} {' and '.join('groups of cameras' if kind == 'cameras' else f'{kind}s' for kind in kinds)}"
    )
    return several, f"{several} (the worst, {place}, for only {count:,} of {total:,})"


def _cloud_of(row: Request, scenario: Scenario) -> str:
    return row.cloud or scenario.cloud_of(scenario.cameras[scenario.group_of[row.camera]])


def _at_a_node(stage: str, late: Sequence[Request], scenario: Scenario) -> tuple[str, str]:
    if stage == "edge":
        return _commonest(Counter(f"cameras {scenario.group_of[row.camera]}" for row in late))
    return _commonest(Counter(f"cloud {_cloud_of(row, scenario)}" for row in late))


def _first_paths(late: Sequence[Request], evidence: Evidence) -> dict[str, set[Hop]]:
    """Return, for each camera, the hops of the paths that it started with."""
    ends = {(row.camera, _cloud_of(row, evidence.scenario)) for row in late}
    hops: dict[str, set[Hop]] = {}
    for camera, cloud in ends:
        hops.setdefault(camera, set()).update(evidence.paths.both_ways(camera, cloud))
    return hops


def _in_the_network(
    late: Sequence[Request], first: Mapping[str, set[Hop]], evidence: Evidence, stage_time: float, waits_only: bool
) -> tuple[str | None, str]:
    """Each late image counts against the hop of its own path that held its slice's frames longest."""
    run = evidence.run
    detours = set()
    if any(moment.kind in ("fail_link", "blackhole_link", "rebalance") for moment in run.timeline):
        detours = {evidence.paths.link_hop(end) for link in evidence.scenario.network.links for end in link.ends}
    places = Counter[str]()
    seconds = 0.0
    crossed = set()
    for (camera, name), count in Counter((row.camera, row.slice) for row in late).items():
        hops = sorted(hop for hop in first[camera] | detours if name in run.waits.get(hop.channel, ()))
        held = {hop: run.waits[hop.channel][name] + (0 if waits_only else hop.delay) for hop in hops}
        if held:
            slowest = max(held, key=held.__getitem__)
            places[slowest.place] += count
            seconds += count * held[slowest]
            crossed |= {(hop.channel, hop.place) for hop in hops}
    if not places:
        return None, "with no link or cell on their way"
    place, phrase = _commonest(places)
    text = f"where {phrase} held frames longest, {seconds / places.total() * 1000:.1f} ms each"
    losses = Counter[str]()
    for channel, its_place in sorted(crossed):
        losses[its_place] += run.dropped[channel]["lost"] + run.dropped[channel]["severed"]
    if losses := +losses:
        lossy, _ = _commonest(losses)
        text += f", and {lossy} lost {losses.get(lossy, losses.total()):,} frames"
        if losses.total() >= len(late) / 2 and seconds / places.total() < _SMALL_SHARE * stage_time:
            place = lossy  # waits explain little of the time, and TCP's recovery can explain the rest
    return place, text


def _cut_off(late: Sequence[Request], first: Mapping[str, set[Hop]], scenario: Scenario, run: Run) -> Bottleneck | None:
    """Return the cause if most of them were caught by a dead link or node of theirs, or by their confinement."""
    spans = list(_outages(scenario.network, run))
    caught = Counter[str]()
    for row in late if spans else ():
        clouds = scenario.clouds_of(scenario.cameras[scenario.group_of[row.camera]])
        own = {f"camera {row.camera}", *(f"cloud {name}" for name in clouds), *(hop.place for hop in first[row.camera])}
        caught.update(
            own & {place for place, start, end in spans if row.captured < end and row.captured + row.latency > start}
        )
    for place, count in sorted(caught.items(), key=lambda entry: (-entry[1], entry[0]))[:1]:
        if count > len(late) / 2:
            stage = "edge" if place.startswith("camera") else "uplink"
            return Bottleneck(stage, place, f"they waited in the {stage} stage while {place} was down")
    quarantined = {moment.subject for moment in run.timeline if moment.kind == "confine"}
    if sum(one.camera in quarantined for one in late) > len(late) / 2:
        return Bottleneck("uplink", _at_a_node("edge", late, scenario)[0], "the controller had confined their camera")
    return None


def find_bottleneck(
    late: Sequence[Request],
    everyone: Sequence[Request],
    evidence: Evidence,
    stage: str | None = None,
    waits_only: bool = False,
) -> Bottleneck:
    """With `waits_only`, what a stage takes even for the quickest of `everyone` is not held against it."""
    scenario, run = evidence.scenario, evidence.run
    answered = [request for request in everyone if request.status == "answered"]
    timed = [request for request in late if request.status == "answered"]
    whose = "they"
    if not timed:
        slowest = sorted(answered, key=lambda request: request.latency)
        timed, whose = slowest[int(len(slowest) * (1 - _SLOWEST_SHARE)) :], "the slowest answered ones"
    first = _first_paths(late, evidence)
    if (found := _cut_off(late, first, scenario, run)) and stage in (None, found.stage):
        return found
    if sum(not request.stage_ends for request in late) > len(late) / 2:
        place, phrase = _at_a_node("edge", late, scenario)
        return Bottleneck("edge", place, f"most never left the edge stage, at {phrase}")
    if not timed:
        return Bottleneck(None, None, "none was answered, so no stage could be timed")
    means = dict(zip(STAGES, map(fmean, zip(*(request.stages for request in timed), strict=True)), strict=True))
    least = zip(STAGES, map(min, zip(*(request.stages for request in answered), strict=True)), strict=True)
    charged = {name: means[name] - quickest * waits_only for name, quickest in least}
    stage = stage or max(charged, key=charged.__getitem__)
    text = f"{whose} spent {means[stage] * 1000:,.0f} of {sum(means.values()) * 1000:,.0f} ms in the {stage} stage"
    if stage not in _NETWORK_STAGES:
        place, phrase = _at_a_node(stage, late, scenario)
        return Bottleneck(stage, place, f"{text}, at {phrase}")
    if run.backend == REAL:
        return Bottleneck(stage, None, f"{text}, which here is the network both ways")
    link, detail = _in_the_network(late, first, evidence, means[stage], waits_only)
    return Bottleneck(stage, link, f"{text}, {detail}")

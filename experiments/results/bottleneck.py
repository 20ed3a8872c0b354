"""Finds where late images spent their time: in which stage, and on which link, cell or node."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ...topologies.changes import LinkBlackhole, LinkChange, LinkFailure, LinkRestore, NodeKill, NodeRestart
from ...topologies.network import Network
from ..scenario.model import Scenario
from ..scenario.paths import Hop
from ..scenario.stages import STAGES
from .evidence import Evidence
from .measurements import REAL_BACKEND, Request, Run

_NETWORK_STAGES = ("uplink", "downlink")
_REROUTING_KINDS = (LinkFailure.kind, LinkBlackhole.kind, "rebalance")  # These timeline entries move traffic.
_MIN_QUEUEING_SHARE = 0.1  # If queueing explains less of a stage's time than this, loss may be the cause.
_SLOWEST_SHARE = 0.05  # If no late image was answered, this share of the answered ones stands in for them.


class Bottleneck(NamedTuple):
    """The stage and the link, cell or node that made images late, where they are known, and an explanation."""

    stage: str | None
    place: str | None
    text: str


class _Outage(NamedTuple):
    place: str
    start: float
    end: float


def _all_outages(network: Network) -> Iterator[_Outage]:
    """Yield each period for which a link, a camera or a cloud was down."""
    down_since: dict[str, float] = {}
    clients = {conversation.client.name for conversation in network.conversations}
    for change in network.changes:
        match change:
            case LinkChange():
                places = [f"link {link.name}" for link in network.links_of[change]]
            case NodeKill() | NodeRestart():
                places = [f"camera {change.name}" if change.name in clients else f"cloud {change.name}"]
            case _:
                continue
        for place in places:
            if not isinstance(change, LinkRestore | NodeRestart):
                down_since.setdefault(place, change.at)
            elif place in down_since:
                yield _Outage(place, down_since.pop(place), change.at)
    for place, start in down_since.items():
        yield _Outage(place, start, math.inf)


def _blocking_outages(network: Network, run: Run) -> Iterator[_Outage]:
    """Yield the outages that stopped traffic. A link's counts if it left some traffic no path, or went undetected."""
    for outage in _all_outages(network):
        kinds = {entry.kind for entry in run.timeline if outage.start <= entry.at_s <= outage.end}
        if not outage.place.startswith("link") or "no_path" in kinds or "reroute" not in kinds:
            yield outage


def _most_frequent(places: Counter[str]) -> tuple[str, int]:
    """Return the place with the highest count, and that count. Ties go by name."""
    return min(places.items(), key=lambda entry: (-entry[1], entry[0]))


def _common_place(places: Counter[str]) -> tuple[str, str]:
    """Return the place that most of the late images had in common, and a phrase for it.

    If no place has a majority, all of them are the bottleneck, and naming only the worst would mislead.
    """
    total = places.total()
    place, count = _most_frequent(places)
    if count == total:
        return place, place
    if count > total / 2:
        return place, f"{place} (for {count:,} of {total:,})"
    kinds = sorted({name.partition(" ")[0] for name in places})
    plurals = ["groups of cameras" if kind == "cameras" else f"{kind}s" for kind in kinds]
    several = f"{len(places)} {' and '.join(plurals)}"
    return several, f"{several} (the worst, {place}, for only {count:,} of {total:,})"


def _cloud_of(row: Request, scenario: Scenario) -> str:
    return row.cloud or scenario.cloud_of(scenario.cameras[scenario.group_of[row.camera]])


def _node_bottleneck(stage: str, late: Sequence[Request], scenario: Scenario) -> tuple[str, str]:
    """Return the cameras or the cloud where most late images went through that stage, and a phrase for it."""
    if stage == "edge":
        return _common_place(Counter(f"cameras {scenario.group_of[row.camera]}" for row in late))
    return _common_place(Counter(f"cloud {_cloud_of(row, scenario)}" for row in late))


def _initial_hops(late: Sequence[Request], evidence: Evidence) -> dict[str, set[Hop]]:
    """Return, for each camera, the hops of the paths that it started with."""
    ends = {(row.camera, _cloud_of(row, evidence.scenario)) for row in late}
    hops: dict[str, set[Hop]] = {}
    for camera, cloud in ends:
        hops.setdefault(camera, set()).update(evidence.paths.both_ways(camera, cloud))
    return hops


def _network_bottleneck(
    late: Sequence[Request],
    initial_hops: Mapping[str, set[Hop]],
    evidence: Evidence,
    stage_time: float,
    waits_only: bool,
) -> tuple[str | None, str]:
    """Return the link or cell that made most of the images late, and a phrase for it.

    Each late image counts against the hop of its own path that held its slice's frames longest.
    """
    run = evidence.run
    detours = set()
    if any(entry.kind in _REROUTING_KINDS for entry in run.timeline):
        detours = {evidence.paths.link_hop(end) for link in evidence.scenario.network.links for end in link.ends}
    places = Counter[str]()
    total_delay = 0.0
    crossed = set()
    for (camera, slice_name), count in Counter((row.camera, row.slice) for row in late).items():
        hops = sorted(hop for hop in initial_hops[camera] | detours if slice_name in run.waits.get(hop.channel, ()))
        delays = {hop: run.waits[hop.channel][slice_name] + (0 if waits_only else hop.delay) for hop in hops}
        if delays:
            slowest = max(delays, key=delays.__getitem__)
            places[slowest.place] += count
            total_delay += count * delays[slowest]
            crossed |= {(hop.channel, hop.place) for hop in hops}
    if not places:
        return None, "with no link or cell on their way"
    place, phrase = _common_place(places)
    mean_delay = total_delay / places.total()
    text = f"where {phrase} held frames longest, {mean_delay * 1000:.1f} ms each"
    losses = Counter[str]()
    for channel, channel_place in sorted(crossed):
        if lost := run.dropped[channel]["lost"] + run.dropped[channel]["severed"]:
            losses[channel_place] += lost
    if losses:
        lossy_place, _ = _common_place(losses)
        text += f", and {lossy_place} lost {losses.get(lossy_place, losses.total()):,} frames"
        if losses.total() >= len(late) / 2 and mean_delay < _MIN_QUEUEING_SHARE * stage_time:
            place = lossy_place  # Queueing explains little of the time, and TCP's loss recovery can explain the rest.
    return place, text


def _outage_bottleneck(
    late: Sequence[Request], initial_hops: Mapping[str, set[Hop]], scenario: Scenario, run: Run
) -> Bottleneck | None:
    """Return the outage that caught most of the late images, if there is one."""
    outages = list(_blocking_outages(scenario.network, run))
    if not outages:
        return None
    caught = Counter[str]()
    for row in late:
        clouds = scenario.clouds_of(scenario.cameras[scenario.group_of[row.camera]])
        needed = {hop.place for hop in initial_hops[row.camera]}
        needed |= {f"camera {row.camera}", *(f"cloud {name}" for name in clouds)}
        down = {place for place, start, end in outages if row.captured < end and row.captured + row.latency > start}
        caught.update(needed & down)
    if not caught:
        return None
    place, count = _most_frequent(caught)
    if count <= len(late) / 2:
        return None
    stage = "edge" if place.startswith("camera") else "uplink"
    return Bottleneck(stage, place, f"they waited in the {stage} stage while {place} was down")


def _quarantine_bottleneck(late: Sequence[Request], scenario: Scenario, run: Run) -> Bottleneck | None:
    """Return the quarantine as the cause, if most of the late images came from quarantined cameras."""
    quarantined = {entry.subject for entry in run.timeline if entry.kind == "confine"}
    if sum(row.camera in quarantined for row in late) <= len(late) / 2:
        return None
    place, _ = _node_bottleneck("edge", late, scenario)
    return Bottleneck("uplink", place, "the controller had quarantined their camera")


def _by_stage(rows: Sequence[Request]) -> dict[str, tuple[float, ...]]:
    """Return the times that answered images took in each stage."""
    return dict(zip(STAGES, zip(*(row.stages for row in rows), strict=True), strict=True))


def find_bottleneck(
    late: Sequence[Request],
    everyone: Sequence[Request],
    evidence: Evidence,
    stage: str | None = None,
    waits_only: bool = False,
) -> Bottleneck:
    """Return what made the `late` images late. They are among `everyone`, which is all the images that were judged.

    If `stage` is given, only that stage is considered. With `waits_only`, the time that a stage takes even for the
    quickest image is not counted against it.
    """
    scenario = evidence.scenario
    run = evidence.run
    answered = [row for row in everyone if row.status == "answered"]
    timed = [row for row in late if row.status == "answered"]
    subject = "they"
    if not timed:
        by_latency = sorted(answered, key=lambda row: row.latency)
        timed = by_latency[int(len(by_latency) * (1 - _SLOWEST_SHARE)) :]
        subject = "the slowest answered ones"
    initial_hops = _initial_hops(late, evidence)
    blocked = _outage_bottleneck(late, initial_hops, scenario, run) or _quarantine_bottleneck(late, scenario, run)
    if blocked and stage in (None, blocked.stage):
        return blocked
    if sum(not row.stage_ends for row in late) > len(late) / 2:
        place, phrase = _node_bottleneck("edge", late, scenario)
        return Bottleneck("edge", place, f"most never left the edge stage, at {phrase}")
    if not timed:
        return Bottleneck(None, None, "none was answered, so no stage could be timed")

    means = {name: fmean(times) for name, times in _by_stage(timed).items()}
    counted = means
    if waits_only:
        counted = {name: means[name] - min(times) for name, times in _by_stage(answered).items()}
    stage = stage or max(counted, key=counted.__getitem__)
    text = f"{subject} spent {means[stage] * 1000:,.0f} of {sum(means.values()) * 1000:,.0f} ms in the {stage} stage"
    if stage not in _NETWORK_STAGES:
        place, phrase = _node_bottleneck(stage, late, scenario)
        return Bottleneck(stage, place, f"{text}, at {phrase}")
    if run.backend == REAL_BACKEND:
        return Bottleneck(stage, None, f"{text}, which here is the network both ways")
    link, detail = _network_bottleneck(late, initial_hops, evidence, means[stage], waits_only)
    return Bottleneck(stage, link, f"{text}, {detail}")

"""What the link engines measure: the traffic that they deliver, and how late they are."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ...dataplane.relay.lateness import BUCKETS_PER_SECOND, LATENESS_TOLERANCE


@dataclass(frozen=True)
class MeasurementWindow:
    """The period over which delivered traffic is counted, in equal bins. Events and traces count from its start."""

    start: float
    duration: float = math.inf
    bins: int = 1


@dataclass(frozen=True, kw_only=True)
class _Totals:
    spilled: int  # Frames that the host dropped because it fell behind, and that no emulated link would have.
    lateness_max: float
    stalled_share: float  # The share of the time in which a new frame would have been late.
    delivered: dict[str, list[int]]  # Uplink bytes, by slice and bin.
    delivered_by: dict[str, int]  # The same bytes, by sender.
    downlink: dict[str, list[int]]  # Downlink bytes, by slice and bin.
    unmarked: int  # The bytes, in both directions, that had no DSCP.
    dropped: dict[str, dict[str, int]]  # Frames, by channel and cause.
    waits: dict[str, dict[str, float]]  # The mean seconds in a queue, by channel and slice.


@dataclass(frozen=True, kw_only=True)
class EngineStats(_Totals):
    """The counts of one engine."""

    lateness_histogram: list[int]


@dataclass(frozen=True, kw_only=True)
class EngineReport(_Totals):
    """The statistics of all of a network's engines together."""

    real_time: bool
    frames: int  # A frame counts once at each hop.
    late_frames: int
    lateness_p50: float
    lateness_p99: float


def _sum_columns(rows: Sequence[Sequence[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def combine_stats(engines: Sequence[EngineStats], real_time: bool, kernel_drops: int) -> EngineReport:
    """Add up the statistics of the engines, and the frames that the kernel dropped outside them."""
    cumulative = list(accumulate(_sum_columns([stats.lateness_histogram for stats in engines])))
    frames = cumulative[-1]
    lateness_max = max(stats.lateness_max for stats in engines)
    first = engines[0]

    def lateness_quantile(share: float) -> float:
        return min((bisect_left(cumulative, share * frames) + 1) / BUCKETS_PER_SECOND, lateness_max)

    return EngineReport(
        real_time=real_time,
        frames=frames,
        late_frames=frames - cumulative[round(LATENESS_TOLERANCE * BUCKETS_PER_SECOND) - 1],
        spilled=kernel_drops + sum(stats.spilled for stats in engines),
        lateness_p50=lateness_quantile(0.5),
        lateness_p99=lateness_quantile(0.99),
        lateness_max=lateness_max,
        stalled_share=max(stats.stalled_share for stats in engines),
        delivered={name: _sum_columns([stats.delivered[name] for stats in engines]) for name in first.delivered},
        delivered_by={name: sum(stats.delivered_by[name] for stats in engines) for name in first.delivered_by},
        downlink={name: _sum_columns([stats.downlink[name] for stats in engines]) for name in first.downlink},
        unmarked=sum(stats.unmarked for stats in engines),
        dropped={
            name: {cause: sum(stats.dropped[name][cause] for stats in engines) for cause in causes}
            for name, causes in first.dropped.items()
        },
        waits={name: waits for stats in engines for name, waits in stats.waits.items()},
    )

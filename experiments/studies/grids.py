"""The studies that are sweeps of one scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from ..sweeps.grid import Axes

CLINIC = Path(__file__).with_name("clinic.yaml")
_EVENT_TIMES = range(30, 300, 60)  # In seconds.


@dataclass(frozen=True)
class Study:
    """A question, the settings and the grid of the sweep that answers it, and the metrics to plot."""

    question: str
    settings: Sequence[str]
    axes: Axes
    plotted: Sequence[str] = ("p50_ms", "p95_ms")


def _axis(key: str, *values: object) -> dict[str, list[str]]:
    """Return an axis that sets the key to each of the values."""
    return {str(value): [f"{key}={value}"] for value in values}


def _every_minute(event: str) -> str:
    """Return the setting that repeats an event once a minute."""
    events = ", ".join(f"{{at: {at}s, {event}}}" for at in _EVENT_TIMES)
    return f"events=[{events}]"


def _handovers_every_minute() -> str:
    """Return the setting that hands all four cameras over to the other cell once a minute."""
    events = []
    for at, cell in zip(_EVENT_TIMES, cycle(("road", "town"))):
        events += [f"{{at: {at}s, handover: ward{camera}, to: {cell}}}" for camera in range(1, 5)]
    return f"events=[{', '.join(events)}]"


STUDIES = {
    "splits": Study(
        "How long does an answer take by split and uplink rate? One camera sends an image every ten seconds or so, "
        "through a fast cell and a backhaul of that rate. A slow edge takes eight times as long as a server's core.",
        [
            "duration=30min",
            "cameras.ward.count=1",
            "cameras.ward.arrivals={poisson: 6/min}",
            "cells.town.bandwidth=100MHz",
            "cells.town.layers=2",
        ],
        {
            "split": _axis("cameras.ward.split", "raw", "shrink", "segment", "auto"),
            "edge": {"fast edge": [], "slow edge": ["cameras.ward.compute.slowdown=8"]},
            "uplink": _axis(
                "topology.links.backhaul.rate", *(f"{rate}Mbit/s" for rate in (0.5, 1, 2, 5, 10, 20, 50, 100))
            ),
        },
    ),
    "slicing": Study(
        "What does a slice buy as the public's load on an 18 Mbit/s cell rises? Twenty devices send UDP.",
        [
            "cameras.ward.arrivals={poisson: 30/min}",
            "traffic.crowd={cell: town, slice: public, to: region, devices: 20, rate: 1Mbit/s}",
        ],
        {
            "slicing": {"sliced": [], "unsliced": ["slicing=false"]},
            "public load": _axis(
                "traffic.crowd.rate", *(f"{rate}Mbit/s" for rate in (2, 6, 10, 14, 16, 18, 22, 36, 54))
            ),
        },
    ),
    "failover": Study(
        "What do failures and handovers cost? Four cameras send two images a second, and once a minute something "
        "fails for two seconds, or all are handed over.",
        ["cameras.ward.arrivals={every: 500ms}"],
        {
            "event": {
                "none": [],
                "handover": [_handovers_every_minute()],
                "carrier loss": [_every_minute("fail_link: backhaul, for: 2s")],
                "silent loss": [_every_minute("blackhole_link: backhaul, for: 2s")],
                "no detour": [
                    _every_minute("fail_link: backhaul, for: 2s"),
                    "topology.links.detour.between=[core, spare]",
                ],
                "cloud killed": [_every_minute("kill: region, for: 2s")],
            }
        },
        ("p50_ms", "p95_ms", "p99_ms", "max_ms"),
    ),
    "placement": Study(
        "Is one core beside the cell better than eight further away? Each camera sends an image about every 5 s.",
        ["cells.town.bandwidth=100MHz", "duration=2min"],
        {
            "cloud": {
                "edge, 1 core": ["clouds.region.at=access", "clouds.region.compute.workers=1"],
                "8 ms away, 8 cores": [],
                "30 ms away, 8 cores": ["topology.links.backhaul.delay=30ms", "topology.links.detour.delay=30ms"],
            },
            "cameras": _axis("cameras.ward.count", 10, 40, 70, 100, 120, 140, 160),
        },
    ),
    "cameras": Study(
        "How many cameras does a 20 MHz cell hold? Each sends an image every five seconds or so, and the cloud has "
        "cores to spare.",
        ["clouds.region.compute.workers=64", "duration=2min"],
        {
            "split": _axis("cameras.ward.split", "raw", "shrink", "segment"),
            "cameras": _axis("cameras.ward.count", 5, 10, 20, 30, 40, 100, 200, 250, 300, 350, 400),
        },
    ),
}

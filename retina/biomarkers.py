"""Measures of the whole vessel tree. One that cannot be taken is left out."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .photo import Array
from .tracing import Tracing

BIOMARKERS = (
    "avr",
    "crae",
    "crve",
    "tortuosity",
    "artery_tortuosity_density",
    "vein_tortuosity_density",
    "branching_angle",
    "branching_asymmetry",
    "density",
    "fractal_dimension",
)
CURVE_POINTS = 48
ARTERIOLE, VENULE = 0.88, 0.95  # Knudtson's branching coefficients
_DISC_MICROMETRES = 1850  # the usual stand-in for a camera's scale
_ZONE_B = np.linspace(2, 3, 21)  # disc radii from its centre
_NARROWEST = 0.3  # pixels
_FEWEST_VESSELS = 3
_LONG = 30  # pixels; a shorter segment has no room to wind
_STRAIGHT = math.radians(0.5)  # between neighbouring points


def knudtson(widths: Sequence[float], coefficient: float) -> float:
    """The six widest, merged widest with narrowest until one is left."""
    left = sorted(widths)[-6:]
    while (count := len(left)) > 1:
        merged = [coefficient * math.hypot(left[i], left[-1 - i]) for i in range(count // 2)]
        left = sorted(merged + left[count // 2 : (count + 1) // 2])
    return left[0]


def _calibres(tracing: Tracing, field: Array) -> Iterator[tuple[str, float]]:
    """Averaged over circles through zone B. On one circle, a single fork can decide which six are the widest."""
    if not len(tracing.whole_disc(field)):
        return
    distance = np.hypot(*(tracing.xy - tracing.disc[:2]).T) / tracing.disc[2]
    if not len(zone := np.flatnonzero((distance > _ZONE_B[0] - 0.1) & (distance < _ZONE_B[-1] + 0.1))):
        return
    widths = np.array(tracing.widths_by_kind(zone))[:, tracing.segments]
    first, last = distance[tracing.tips[tracing.segments]].T
    found = []
    for circle in _ZONE_B:
        arteries, veins = (kind[kind > _NARROWEST].tolist() for kind in widths[:, (first < circle) != (last < circle)])
        if min(len(arteries), len(veins)) >= _FEWEST_VESSELS:
            found.append((knudtson(arteries, ARTERIOLE), knudtson(veins, VENULE)))
    if 3 * len(found) >= len(_ZONE_B):
        crae, crve = np.mean(found, axis=0) * _DISC_MICROMETRES / (2 * tracing.disc[2])
        yield from {"avr": crae / crve, "crae": crae, "crve": crve}.items()


def tortuosity_density(curves: Array) -> Array:
    """Grisan's, in 1/length, for curves of CURVE_POINTS evenly spaced points each."""
    steps = np.diff(curves[..., 0] + 1j * curves[..., 1])
    steps = gaussian_filter1d(steps, 1, axis=1, mode="nearest")
    turning = np.angle(steps[:, 1:] * steps[:, :-1].conj())
    # A stretch that is nearly straight belongs to the turn before it.
    sign = np.sign(turning) * (abs(turning) > _STRAIGHT)
    sign = np.take_along_axis(sign, np.maximum.accumulate(np.arange(sign.shape[1]) * (sign != 0), axis=1), 1)
    starts = np.pad(sign[:, 1:] * sign[:, :-1] < 0, ((0, 0), (2, 0)))
    starts[:, 0] = True
    at = np.flatnonzero(starts)
    arc, chord = np.add.reduceat(abs(steps).ravel(), at), abs(np.add.reduceat(steps.ravel(), at))
    excess = np.bincount(at // steps.shape[1], arc / np.maximum(chord, 1e-6) - 1)
    turns = starts.sum(axis=1)
    density: Array = (turns - 1) / turns * excess / abs(steps).sum(axis=1)
    return density


def _tortuosities(tracing: Tracing) -> Iterator[tuple[str, float]]:
    long = np.flatnonzero((tracing.length >= _LONG) & (tracing.tortuosity < 3))  # anything more is a loop
    if not len(long):
        return
    length, artery = tracing.length[long], tracing.artery[long] > 0.5
    yield "tortuosity", np.average(tracing.tortuosity[long], weights=length)
    density = 1000 * tortuosity_density(tracing.evenly(long, CURVE_POINTS))
    for kind, among in (("artery", artery), ("vein", ~artery)):
        if among.any():
            yield f"{kind}_tortuosity_density", np.average(density[among], weights=length[among])


def _branching(tracing: Tracing) -> Iterator[tuple[str, float]]:
    """Medians over forks of three segments of one kind. The widest is the parent."""
    runs = tracing.segments
    node, radius = tracing.nodes[runs].ravel(), np.repeat(tracing.radius[runs], 2)
    order = np.lexsort((radius, node))
    forks = order[np.bincount(node)[node[order]] == 3].reshape(-1, 3)
    forks = forks[(tracing.artery[runs[forks // 2]] > 0.5).sum(axis=1) % 3 == 0]
    if len(forks):
        narrow, wide = forks[:, 0], forks[:, 1]
        outward = tracing.outward[runs].reshape(-1, 2)
        yield "branching_angle", np.degrees(np.median(np.arccos((outward[narrow] * outward[wide]).sum(1).clip(-1, 1))))
        yield "branching_asymmetry", np.median((radius[narrow] / np.maximum(radius[wide], 1e-3)) ** 2)


def _fractal_dimension(skeleton: Array) -> float:
    """By counting the boxes of 4 to 64 pixels that the centrelines touch."""
    powers = np.arange(2, 7)
    counts = [np.count_nonzero(np.bincount((skeleton >> power) @ np.array([1, 4096 >> power]))) for power in powers]
    return float(-np.polyfit(powers, np.log2(counts), 1)[0])


def biomarkers(tracing: Tracing, field: Array) -> dict[str, float]:
    found = {
        **dict(_calibres(tracing, field)),
        **dict(_tortuosities(tracing)),
        **dict(_branching(tracing)),
        "density": np.count_nonzero(tracing.mask) / np.count_nonzero(field),
        "fractal_dimension": _fractal_dimension(tracing.skeleton),
    }
    return {name: float(value) for name, value in found.items()}

"""Biomarkers of the whole vessel tree. A biomarker that cannot be measured is left out of the result."""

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
# Knudtson's branching coefficients.
ARTERIOLE = 0.88
VENULE = 0.95
_DISC_MICROMETRES = 1850  # the standard disc diameter, used in place of the camera's unknown scale
_ZONE_B = np.linspace(2, 3, 21)  # radii of the measuring circles, in disc radii from the disc's centre
_MIN_WIDTH = 0.3  # pixels
_MIN_VESSELS = 3
_MIN_LENGTH = 30  # pixels; a shorter segment is too short to be tortuous
_MAX_TORTUOSITY = 3  # a segment above this is a loop
_STRAIGHT_ANGLE = math.radians(0.5)  # between neighbouring points


def knudtson(widths: Sequence[float], coefficient: float) -> float:
    """Return Knudtson's equivalent calibre: merge the six widest vessels, widest with narrowest, until one is left."""
    remaining = sorted(widths)[-6:]
    while len(remaining) > 1:
        count = len(remaining)
        merged = [coefficient * math.hypot(remaining[i], remaining[-1 - i]) for i in range(count // 2)]
        unpaired = remaining[count // 2 : (count + 1) // 2]
        remaining = sorted(merged + unpaired)
    return remaining[0]


def _calibres(tracing: Tracing, field: Array) -> Iterator[tuple[str, float]]:
    """Yield the artery-to-vein ratio (AVR) and the central retinal artery and vein equivalents (CRAE and CRVE).

    They are averaged over circles through zone B, because on one circle a single fork can decide which six vessels
    are the widest.
    """
    if not len(tracing.whole_disc(field)):
        return
    distance = np.hypot(*(tracing.xy - tracing.disc[:2]).T) / tracing.disc[2]
    zone = np.flatnonzero((distance > _ZONE_B[0] - 0.1) & (distance < _ZONE_B[-1] + 0.1))
    if not len(zone):
        return
    widths = np.array(tracing.widths_by_kind(zone))[:, tracing.segments]
    first, last = distance[tracing.tips[tracing.segments]].T
    equivalents = []
    for circle in _ZONE_B:
        crossing = (first < circle) != (last < circle)
        arteries, veins = (kind[kind > _MIN_WIDTH].tolist() for kind in widths[:, crossing])
        if min(len(arteries), len(veins)) >= _MIN_VESSELS:
            equivalents.append((knudtson(arteries, ARTERIOLE), knudtson(veins, VENULE)))
    if 3 * len(equivalents) >= len(_ZONE_B):
        crae, crve = np.mean(equivalents, axis=0) * _DISC_MICROMETRES / (2 * tracing.disc[2])
        yield "avr", crae / crve
        yield "crae", crae
        yield "crve", crve


def tortuosity_density(curves: Array) -> Array:
    """Return Grisan's tortuosity density, in 1/length, of curves that each have CURVE_POINTS evenly spaced points."""
    steps = np.diff(curves[..., 0] + 1j * curves[..., 1])
    steps = gaussian_filter1d(steps, 1, axis=1, mode="nearest")
    turning = np.angle(steps[:, 1:] * steps[:, :-1].conj())
    # A stretch that is nearly straight belongs to the turn before it.
    sign = np.sign(turning) * (abs(turning) > _STRAIGHT_ANGLE)
    last_turning = np.maximum.accumulate(np.arange(sign.shape[1]) * (sign != 0), axis=1)
    sign = np.take_along_axis(sign, last_turning, 1)
    starts = np.pad(sign[:, 1:] * sign[:, :-1] < 0, ((0, 0), (2, 0)))
    starts[:, 0] = True
    turn_starts = np.flatnonzero(starts)
    arc = np.add.reduceat(abs(steps).ravel(), turn_starts)
    chord = abs(np.add.reduceat(steps.ravel(), turn_starts))
    excess = np.bincount(turn_starts // steps.shape[1], arc / np.maximum(chord, 1e-6) - 1)
    turns = starts.sum(axis=1)
    density: Array = (turns - 1) / turns * excess / abs(steps).sum(axis=1)
    return density


def _tortuosities(tracing: Tracing) -> Iterator[tuple[str, float]]:
    long = np.flatnonzero((tracing.length >= _MIN_LENGTH) & (tracing.tortuosity < _MAX_TORTUOSITY))
    if not len(long):
        return
    length = tracing.length[long]
    artery = tracing.artery[long] > 0.5
    yield "tortuosity", np.average(tracing.tortuosity[long], weights=length)
    density = 1000 * tortuosity_density(tracing.resample(long, CURVE_POINTS))
    for kind, selected in (("artery", artery), ("vein", ~artery)):
        if selected.any():
            yield f"{kind}_tortuosity_density", np.average(density[selected], weights=length[selected])


def _branching(tracing: Tracing) -> Iterator[tuple[str, float]]:
    """Yield medians over the forks that join three arteries or three veins. The widest of the three is the parent."""
    branches = tracing.segments
    node = tracing.nodes[branches].ravel()
    radius = np.repeat(tracing.radius[branches], 2)
    order = np.lexsort((radius, node))
    forks = order[np.bincount(node)[node[order]] == 3].reshape(-1, 3)
    forks = forks[(tracing.artery[branches[forks // 2]] > 0.5).sum(axis=1) % 3 == 0]
    if len(forks):
        narrow = forks[:, 0]
        wide = forks[:, 1]
        outward = tracing.outward[branches].reshape(-1, 2)
        cosine = (outward[narrow] * outward[wide]).sum(1).clip(-1, 1)
        yield "branching_angle", np.degrees(np.median(np.arccos(cosine)))
        yield "branching_asymmetry", np.median((radius[narrow] / np.maximum(radius[wide], 1e-3)) ** 2)


def _fractal_dimension(skeleton: Array) -> float:
    """Return the box-counting dimension of the centrelines, over boxes of 4 to 64 pixels."""
    powers = np.arange(2, 7)
    counts = [np.count_nonzero(np.bincount((skeleton >> power) @ np.array([1, 4096 >> power]))) for power in powers]
    return float(-np.polyfit(powers, np.log2(counts), 1)[0])


def biomarkers(tracing: Tracing, field: Array) -> dict[str, float]:
    """Return those of BIOMARKERS that can be measured. `field` is the mask of the field of view."""
    measured = {
        **dict(_calibres(tracing, field)),
        **dict(_tortuosities(tracing)),
        **dict(_branching(tracing)),
        "density": np.count_nonzero(tracing.mask) / np.count_nonzero(field),
        "fractal_dimension": _fractal_dimension(tracing.skeleton),
    }
    return {name: float(value) for name, value in measured.items()}

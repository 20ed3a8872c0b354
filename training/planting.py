"""Plants known effects and corruptions in real vessel graphs and masks."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from ..retina.graph import ATTRIBUTES, VesselGraph
from ..retina.photo import SIZE, Array

# These are relative changes of calibre for each 10 mmHg of mean arterial pressure (the Blue Mountains Eye Study).
_ARTERY_SLOPE = -0.018
_VEIN_SLOPE = -0.004
_SMOKING_EFFECT = 0.04  # the relative change in the calibre of smokers' veins (the Beaver Dam Eye Study)
_REFERENCE_PRESSURE = 90
_LESIONS = 3
CORRUPTIONS = ("gaps", "specks", "mixed kinds", "bulges")


def artery_change(pressure: float) -> float:
    """Return the relative change in the arteries' calibre at this mean arterial pressure."""
    return _ARTERY_SLOPE * (pressure - _REFERENCE_PRESSURE) / 10


def with_wider_arteries(graph: VesselGraph, fraction: float) -> VesselGraph:
    """Return the graph with its arteries widened by this fraction, which may be negative."""
    return replace(graph, radius=graph.radius * (1 + graph.artery * fraction))


def with_calibre(graph: VesselGraph, pressure: float, smoker: float) -> VesselGraph:
    """Return the graph with the calibres that this pressure and smoking status would give it."""
    veins = _VEIN_SLOPE * (pressure - _REFERENCE_PRESSURE) / 10 + _SMOKING_EFFECT * smoker
    graph = with_wider_arteries(graph, artery_change(pressure))
    return replace(graph, radius=graph.radius * (1 + (1 - graph.artery) * veins))


def with_lesions(graph: VesselGraph, rng: Generator) -> tuple[VesselGraph, Array]:
    """Narrow a few of the larger segments, or make them tortuous, by invented amounts.

    Return the new graph, and a row for each lesion with its segment and its attribute.
    """
    radius = graph.radius.copy()
    length = graph.length.copy()
    tortuosity = graph.tortuosity.copy()
    larger = np.argsort(-radius * np.minimum(length, 25))[: max(len(graph) // 4, _LESIONS)]
    planted = []
    for segment in rng.permutation(larger)[:_LESIONS]:
        if rng.random() < 0.5:
            radius[segment] *= rng.uniform(0.4, 0.7)
            planted.append((segment, ATTRIBUTES.index("radius")))
        else:
            longer = rng.uniform(1.12, 1.4)
            tortuosity[segment] *= longer
            length[segment] *= longer
            planted.append((segment, ATTRIBUTES.index("tortuosity")))
    return replace(graph, radius=radius, length=length, tortuosity=tortuosity), np.array(planted)


def _patches(cells: int, fraction: float, rng: Generator) -> Array:
    noise = cv2.resize(rng.random((cells, cells), np.float32), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    return noise > float(np.quantile(noise[::4, ::4], 1 - fraction))


def corrupted(probabilities: Array, corruption: str, rng: Generator) -> Array:
    """Return the segmenter's output with one of CORRUPTIONS, which imitate its failures."""
    probabilities = probabilities.copy()
    if corruption == "gaps":
        probabilities[:3] *= ~_patches(90, rng.uniform(0.1, 0.3), rng)
    elif corruption == "specks":
        for start in rng.uniform(0.15, 0.85, (rng.integers(40, 120), 2)) * SIZE:
            stroke = (start + np.cumsum(rng.normal(0, 7, (4, 2)), axis=0)).astype(np.int32)
            for layer in (0, rng.integers(1, 3)):
                cv2.polylines(probabilities[layer], [stroke], False, (0.8,), 1)
    elif corruption == "mixed kinds":
        probabilities[1:3] = np.where(
            _patches(20, rng.uniform(0.3, 0.5), rng), probabilities[2:0:-1], probabilities[1:3]
        )
    else:
        swollen = np.stack([cv2.dilate(plane, np.ones((5, 5), np.uint8)) for plane in probabilities[:3]])
        probabilities[:3] = np.where(_patches(16, rng.uniform(0.2, 0.4), rng), swollen, probabilities[:3])
    return probabilities


def narrowed(graph: VesselGraph, rng: Generator) -> VesselGraph:
    """Return the graph with every artery 15 to 35% narrower, which is disease and not corruption."""
    return with_wider_arteries(graph, -rng.uniform(0.15, 0.35))

"""Known effects, planted on real vessel graphs and masks."""

from dataclasses import replace

import cv2
import numpy as np

from ..retina.graph import ATTRIBUTES, VesselGraph
from ..retina.photo import SIZE, Array

# Of calibre, for each 10 mmHg of mean arterial pressure (Blue Mountains), and in smokers' veins (Beaver Dam).
_ARTERIES, _VEINS, _SMOKING = -0.018, -0.004, 0.04
_USUAL_PRESSURE = 90
_LESIONS = 3
CORRUPTIONS = ("gaps", "specks", "mixed kinds", "bulges")

Random = np.random.Generator


def artery_change(pressure: float) -> float:
    return _ARTERIES * (pressure - _USUAL_PRESSURE) / 10


def with_wider_arteries(graph: VesselGraph, share: float) -> VesselGraph:
    return replace(graph, radius=graph.radius * (1 + graph.artery * share))


def with_calibre(graph: VesselGraph, pressure: float, smoker: float) -> VesselGraph:
    veins = _VEINS * (pressure - _USUAL_PRESSURE) / 10 + _SMOKING * smoker
    graph = with_wider_arteries(graph, artery_change(pressure))
    return replace(graph, radius=graph.radius * (1 + (1 - graph.artery) * veins))


def with_lesions(graph: VesselGraph, random: Random) -> tuple[VesselGraph, Array]:
    """A few of the larger segments narrowed or made tortuous, by invented amounts. Returns those, and the attribute."""
    radius, length, tortuosity = graph.radius.copy(), graph.length.copy(), graph.tortuosity.copy()
    larger = np.argsort(-radius * np.minimum(length, 25))[: max(len(graph) // 4, _LESIONS)]
    planted = []
    for segment in random.permutation(larger)[:_LESIONS]:
        if random.random() < 0.5:
            radius[segment] *= random.uniform(0.4, 0.7)
            planted.append((segment, ATTRIBUTES.index("radius")))
        else:
            longer = random.uniform(1.12, 1.4)
            tortuosity[segment] *= longer
            length[segment] *= longer
            planted.append((segment, ATTRIBUTES.index("tortuosity")))
    return replace(graph, radius=radius, length=length, tortuosity=tortuosity), np.array(planted)


def _patches(cells: int, share: float, random: Random) -> Array:
    noise = cv2.resize(random.random((cells, cells), np.float32), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    return noise > float(np.quantile(noise[::4, ::4], 1 - share))


def corrupted(planes: Array, corruption: str, random: Random) -> Array:
    """As a segmenter's go wrong."""
    planes = planes.copy()
    if corruption == "gaps":
        planes[:3] *= ~_patches(90, random.uniform(0.1, 0.3), random)
    elif corruption == "specks":
        for start in random.uniform(0.15, 0.85, (random.integers(40, 120), 2)) * SIZE:
            stroke = (start + np.cumsum(random.normal(0, 7, (4, 2)), axis=0)).astype(np.int32)
            for layer in (0, random.integers(1, 3)):
                cv2.polylines(planes[layer], [stroke], False, (0.8,), 1)
    elif corruption == "mixed kinds":
        planes[1:3] = np.where(_patches(20, random.uniform(0.3, 0.5), random), planes[2:0:-1], planes[1:3])
    else:
        swollen = np.stack([cv2.dilate(plane, np.ones((5, 5), np.uint8)) for plane in planes[:3]])
        planes[:3] = np.where(_patches(16, random.uniform(0.2, 0.4), random), swollen, planes[:3])
    return planes


def narrowed(graph: VesselGraph, random: Random) -> VesselGraph:
    """Disease, which is no corruption: every artery 15 to 35% narrower."""
    return with_wider_arteries(graph, -random.uniform(0.15, 0.35))

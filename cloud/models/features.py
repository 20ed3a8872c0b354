"""Builds the risk network's inputs, for both training and serving."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...retina import files, photo
from ...retina.findings import PICTURE_SIZE
from ...retina.graph import VesselGraph
from ...retina.photo import SIZE, Array
from .anatomy import anatomy_features
from .shapley import memberships

# A typical value and spread for each measurement, which enters as a logarithm. Flags have neither.
CLINICAL: dict[str, tuple[float, float] | None] = {
    "age": (57, 0.2),
    "male": None,
    "sbp": (128, 0.15),
    "bp_treated": None,
    "total_chol": (200, 0.2),
    "hdl": (51, 0.3),
    "bmi": (29, 0.2),
    "smoker": None,
    "diabetes": None,
    "hba1c": (5.8, 0.15),
}
MEAN_AGE = 58
AGE_STD = 11
SEGMENT_COLUMNS = 7
_SALIENT_SEGMENTS = 24
_SALIENT_WIDTH = 11  # pixels of the picture


class Counterfactual(NamedTuple):
    """A counterfactual on the whole vessel tree. Tortuosity here is the length beyond the chord."""

    description: str
    arteries: float = 0
    tortuosity: float = 0


COUNTERFACTUALS = (
    Counterfactual("10% wider arteries", arteries=0.1),
    Counterfactual("20% less tortuosity", tortuosity=-0.2),
)


def clinical_vector(patient: Mapping[str, float]) -> Array:
    """Return the standardised values of CLINICAL, followed by a flag for each that is 1 if it was given."""
    vector = np.zeros((2, len(CLINICAL)), np.float32)
    for index, (name, scale) in enumerate(CLINICAL.items()):
        if name not in patient:
            continue
        if scale:
            typical, spread = scale
            vector[0, index] = np.log(patient[name] / typical) / spread
        else:
            vector[0, index] = 2 * patient[name] - 1
        vector[1, index] = 1
    return vector.ravel()


def given_fields(patient: Mapping[str, float]) -> list[str]:
    """Return the names of the patient's values that the network reads, in the order of CLINICAL."""
    return [name for name in CLINICAL if name in patient]


def coalition_vectors(patient: Mapping[str, float]) -> Array:
    """Return a clinical vector for each subset of `given_fields`, in the order of `shapley.memberships`."""
    columns = [index for index, name in enumerate(CLINICAL) if name in patient]
    kept = np.zeros((2 ** len(columns), len(CLINICAL)), np.float32)
    kept[:, columns] = memberships(len(columns))
    vectors: Array = clinical_vector(patient) * np.tile(kept, 2)
    return vectors


def coalition_inputs(patients: Sequence[Mapping[str, float]]) -> Array:
    """Return each patient's `coalition_vectors`, padded to one length with vectors that have no values."""
    vectors = [coalition_vectors(patient) for patient in patients]
    padded = np.zeros((len(patients), max(map(len, vectors)), 2 * len(CLINICAL)), np.float32)
    for row, patient_vectors in enumerate(vectors):
        padded[row, : len(patient_vectors)] = patient_vectors
    return padded


def picture_pixels(picture: bytes) -> Array:
    """Decode the small JPEG of an eye to the network's input size."""
    return photo.resize(files.decode(picture, PICTURE_SIZE), PICTURE_SIZE, PICTURE_SIZE)


def graph_inputs(graphs: Sequence[VesselGraph]) -> dict[str, Array]:
    """Return the network's inputs for a batch of graphs, padded with segments of zero length."""
    segments = np.zeros((len(graphs), max(map(len, graphs)), SEGMENT_COLUMNS), np.float32)
    ends = np.zeros((*segments.shape[:2], 2), np.int32)
    for row, graph in enumerate(graphs):
        measures = [graph.radius, graph.angle, np.maximum(graph.length, 1), graph.tortuosity, graph.artery]
        segments[row, : len(graph)] = np.column_stack([*measures, graph.offsets()])
        ends[row, : len(graph)] = graph.ends
    nodes = np.arange(ends.max() + 1, dtype=np.int32)
    signs = np.stack([anatomy_features(graph) for graph in graphs])
    return {"segments": segments, "ends": ends, "nodes": nodes, "signs": signs}


def salient_mask(graph: VesselGraph, scores: Array) -> Array:
    """Return a soft mask on the picture that is 1 along the highest-scoring segments."""
    paths = graph.path[np.argsort(-scores.sum(axis=1))[:_SALIENT_SEGMENTS]] * PICTURE_SIZE / SIZE
    mask = np.zeros((PICTURE_SIZE, PICTURE_SIZE), np.uint8)
    cv2.polylines(mask, list(paths.round().astype(np.int32)), False, (255,), _SALIENT_WIDTH)
    return cv2.blur(mask, (5, 5)).astype(np.float32) / 255

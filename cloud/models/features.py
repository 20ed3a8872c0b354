"""What the risk network is fed. Training and serving both come through here."""

from collections.abc import Mapping

import numpy as np

from ...retina import photo
from ...retina.findings import PICTURE_SIZE
from ...retina.graph import VesselGraph
from ...retina.photo import SIZE, Array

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
NODE_FEATURES = 7


def clinical_vector(patient: Mapping[str, float]) -> Array:
    """The values, then whether each is present."""
    vector = np.zeros((2, len(CLINICAL)), np.float32)
    for index, (name, scale) in enumerate(CLINICAL.items()):
        if name in patient:
            value = np.log(patient[name] / scale[0]) / scale[1] if scale else 2 * patient[name] - 1
            vector[:, index] = value, 1
    return vector.ravel()


def picture_pixels(picture: bytes) -> Array:
    return photo.resize(photo.decode(picture, PICTURE_SIZE), PICTURE_SIZE, PICTURE_SIZE)


def graph_inputs(graph: VesselGraph) -> dict[str, Array]:
    attributes = np.column_stack(
        [
            np.log(graph.radius + 0.1) * 2.5 - 0.5,
            graph.angle / 35 - 1,
            np.log(graph.length + 1) * 1.4 - 4.4,
            np.log(np.clip(graph.tortuosity, 1, 3) - 0.99) + 3.2,
        ]
    )
    offset = graph.path.mean(axis=1) - (graph.disc[:2] if len(graph.disc) else SIZE / 2)
    context = np.column_stack([2 * graph.artery - 1, np.hypot(*offset.T) / 100 - 1.5])
    incidence = np.zeros((graph.ends.max() + 1, len(graph)), np.float32)
    incidence[graph.ends.T, np.arange(len(graph))] = 1
    degree = incidence.sum(axis=1, keepdims=True)
    joined = np.eye(len(incidence), dtype=np.float32)
    joined[graph.ends.T, graph.ends.T[::-1]] = 1
    scale = joined.sum(axis=1) ** -0.5
    inputs = {
        "attributes": attributes,
        "context": context,
        "quadrants": np.eye(4)[2 * (offset[:, 1] > 0) + (offset[:, 0] > 0)],
        "nodes": np.hstack([incidence @ np.hstack([attributes, context]) / np.maximum(degree, 1), degree - 2]),
        "adjacency": joined * scale * scale[:, None],
    }
    return {name: array.astype(np.float32) for name, array in inputs.items()}

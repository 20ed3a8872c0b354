"""The shipped INT8 network: vessels, arteries, veins and disc in one pass."""

from pathlib import Path

import numpy as np
import onnxruntime

from .photo import Array, Eye, flatten, lighting

LAYERS = ("vessels", "arteries", "veins", "disc")
THRESHOLD = 0.4
WEIGHTS = Path(__file__).parent / "weights" / "segmenter.onnx"


def one_core_session(model: Path) -> onnxruntime.InferenceSession:
    """Nodes share a machine with the emulated network, so no model may start spinning thread pools."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def network_input(eye: Eye) -> Array:
    return flatten(eye.rgb, lighting(eye), eye.field)[np.newaxis]


class Segmenter:
    def __init__(self, weights: Path | None = None) -> None:
        self.session = one_core_session(weights or WEIGHTS)

    def __call__(self, eye: Eye) -> Array:
        """Probabilities, one plane for each of LAYERS, zero outside the field of view."""
        planes: Array = self.session.run(None, {"contrast": network_input(eye)})[0][0]
        planes *= eye.field.astype(np.float32)
        return planes

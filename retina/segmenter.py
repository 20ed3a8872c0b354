"""The shipped INT8 network: vessels, arteries, veins and disc in one pass."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from .photo import SIZE, Array, Eye, flatten, lighting, resize

LAYERS = ("vessels", "arteries", "veins", "disc")
THRESHOLD = 0.4
_STRIDE = 32
WEIGHTS = Path(__file__).parent / "weights" / "segmenter.onnx"


def one_core_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    """Nodes share a machine with the emulated network, so no model may start spinning thread pools."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _window(field: Array) -> tuple[slice, slice]:
    """The rows and columns that hold the field, in whole strides of the network."""

    def span(start: int, length: int) -> slice:
        padded = -(-length // _STRIDE) * _STRIDE
        start = min(max(start - (padded - length) // 2, 0), len(field) - padded)
        return slice(start, start + padded)

    left, top, width, height = cv2.boundingRect(field)
    return span(top, height), span(left, width)


def network_input(eye: Eye) -> Array:
    window = _window(eye.field)
    return flatten(eye.rgb[window], lighting(eye)[window], eye.field[window])[np.newaxis]


def at_standard_size(planes: Array) -> Array:
    return planes if planes.shape[1] == SIZE else np.stack([resize(plane, SIZE, SIZE) for plane in planes])


class Segmenter:
    def __init__(self, weights: Path | None = None) -> None:
        self.session = one_core_session(weights or WEIGHTS)

    def __call__(self, eye: Eye) -> Array:
        """Probabilities, one plane for each of LAYERS, zero outside the field of view."""
        found = self.session.run(None, {"contrast": network_input(eye)})[0][0]
        planes, window = np.zeros((len(LAYERS), *eye.field.shape), np.float32), _window(eye.field)
        np.multiply(found, eye.field[window].astype(np.float32), out=planes[:, *window])
        return planes

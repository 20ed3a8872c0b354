"""Runs the shipped INT8 network, which segments vessels, arteries, veins and the optic disc in one pass."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from .photo import SIZE, Array, Eye, illumination, normalise_contrast, resize

LAYERS = ("vessels", "arteries", "veins", "disc")
THRESHOLD = 0.4
_STRIDE = 32
WEIGHTS = Path(__file__).parent / "weights" / "segmenter.onnx"


def single_thread_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    """Return a single-threaded ONNX Runtime session. A spinning thread pool would starve the emulated network."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _field_window(field: Array) -> tuple[slice, slice]:
    """Return the rows and columns that hold the field, rounded up to whole strides of the network."""

    def span(start: int, length: int) -> slice:
        padded = -(-length // _STRIDE) * _STRIDE
        start = min(max(start - (padded - length) // 2, 0), len(field) - padded)
        return slice(start, start + padded)

    left, top, width, height = cv2.boundingRect(field)
    return span(top, height), span(left, width)


def network_input(eye: Eye) -> Array:
    """Return the contrast-normalised field of view as a batch of one."""
    window = _field_window(eye.field)
    return normalise_contrast(eye.rgb[window], illumination(eye)[window], eye.field[window])[np.newaxis]


def at_standard_size(probabilities: Array) -> Array:
    """Return the segmenter's output resized to SIZE, at which lengths are measured."""
    if probabilities.shape[1] == SIZE:
        return probabilities
    return np.stack([resize(plane, SIZE, SIZE) for plane in probabilities])


class Segmenter:
    """The segmentation network, with the shipped weights unless others are given."""

    def __init__(self, weights: Path | None = None) -> None:
        self.session = single_thread_session(weights or WEIGHTS)

    def __call__(self, eye: Eye) -> Array:
        """Return a probability map for each of LAYERS, which is zero outside the field of view."""
        output = self.session.run(None, {"contrast": network_input(eye)})[0][0]
        probabilities = np.zeros((len(LAYERS), *eye.field.shape), np.float32)
        window = _field_window(eye.field)
        np.multiply(output, eye.field[window].astype(np.float32), out=probabilities[:, *window])
        return probabilities

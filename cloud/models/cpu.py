"""Runs the risk network on one CPU core, through ONNX Runtime."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...retina.photo import Array
from ...retina.segmenter import single_thread_session
from . import WEIGHTS
from .interval import METADATA_KEY, Calibration
from .probe import probe_inputs

_FINGERPRINT_TOLERANCE = 1e-4  # processors round differently, but by far less than this

log = logging.getLogger(__name__)


class CpuRuntime:
    """Runs an ONNX file, and holds the calibration of its intervals if the file has a valid one."""

    name = "ONNX Runtime, one core"
    largest_batch = 1  # a batch is no cheaper for each image here, and its first image would wait for its last

    def __init__(self, weights: Path | bytes = WEIGHTS) -> None:
        self._session = single_thread_session(weights)
        self.input_names = [node.name for node in self._session.get_inputs()]
        self.calibration = self._valid_calibration()

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Run the network. Inputs that it does not take are ignored, as `coalitions` is if 0.5.0 trained it."""
        outputs: list[Array] = self._session.run(None, {name: inputs[name] for name in self.input_names})
        return outputs

    def fingerprint(self) -> list[float]:
        """Return the risks that this network gives for the probe, which tell it from another."""
        risk, *_, coalition_risks = self(probe_inputs(eyes=2, segments=32))
        return [round(float(value), 6) for value in (*risk, *coalition_risks.ravel())]

    def _valid_calibration(self) -> Calibration | None:
        """Return the file's calibration, unless it is another network's. Tools that edit a file keep its metadata."""
        stored = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if stored is None:
            return None
        calibration = Calibration(**json.loads(stored))
        fingerprint = self.fingerprint()
        same_size = len(fingerprint) == len(calibration.fingerprint)
        if same_size and np.allclose(fingerprint, calibration.fingerprint, rtol=0, atol=_FINGERPRINT_TOLERANCE):
            return calibration
        log.warning("the risk model was changed after it was calibrated, so its answers have no interval")
        return None

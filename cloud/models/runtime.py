"""The risk network on one core through ONNX Runtime, and the choice of a GPU in its place."""

import json
import logging
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from ...common.errors import InputError
from ...retina.photo import Array
from ...retina.segmenter import one_core_session
from .interval import METADATA_KEY, Calibration
from .probe import probe_inputs

WEIGHTS = Path(__file__).parent / "weights" / "risk.onnx"
_DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # Linux's, and WSL's
_FINGERPRINT_TOLERANCE = 1e-4  # processors round differently, but by far less than this

log = logging.getLogger(__name__)


class Runtime(Protocol):
    name: str
    largest_batch: int
    calibration: Calibration | None

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]: ...


class CpuRuntime:
    name = "ONNX Runtime, one core"
    largest_batch = 1  # a batch is no cheaper for each image here, and its first image would wait for its last

    def __init__(self, weights: Path | bytes = WEIGHTS) -> None:
        self._session = one_core_session(weights)
        self.input_names = [one.name for one in self._session.get_inputs()]
        self.calibration = self._own_calibration()

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Inputs that the network does not take are left out, as `coalitions` is for one that 0.5.0 trained."""
        outputs: list[Array] = self._session.run(None, {name: inputs[name] for name in self.input_names})
        return outputs

    def fingerprint(self) -> list[float]:
        """Return the risks that this network gives for the probe, which tell it from another."""
        risk, *_, coalition_risks = self(probe_inputs(eyes=2, segments=32))
        return [round(float(one), 6) for one in (*risk, *coalition_risks.ravel())]

    def _own_calibration(self) -> Calibration | None:
        """Tools that edit an ONNX file keep its metadata, so the calibration in it may be another network's."""
        stored = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if stored is None:
            return None
        calibration = Calibration(**json.loads(stored))
        own = self.fingerprint()
        same_size = len(own) == len(calibration.fingerprint)
        if same_size and np.allclose(own, calibration.fingerprint, rtol=0, atol=_FINGERPRINT_TOLERANCE):
            return calibration
        log.warning("the risk model was changed after it was calibrated, so its answers have no interval")
        return None


def _why_no_gpu(index: int) -> str | None:
    if not any(driver.exists() for driver in _DRIVERS):
        return "this machine has no NVIDIA driver"
    if not (find_spec("torch") and find_spec("onnx")):
        return 'the `gpu` extra is not installed; in the checkout, run `pip install ".[gpu]"`'
    try:
        import torch  # only now, as it takes seconds
    except (ImportError, OSError) as error:
        return f"torch cannot be imported: {error}"
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"torch {torch.__version__} was built without CUDA"
    if not torch.cuda.is_available():
        return "CUDA finds no GPU that it can use"
    if index >= torch.cuda.device_count():
        return f"the last GPU that CUDA finds is cuda:{torch.cuda.device_count() - 1}"
    return None


def find_gpu(device: str) -> str | None:
    """Return the GPU that `auto`, `cuda` or `cuda:N` stands for, or None for the CPU. A named one must be there."""
    if device == "cpu":
        return None
    index = int(device.partition(":")[2] or 0)
    reason = _why_no_gpu(index)
    if reason is None:
        return f"cuda:{index}"
    if device == "auto":
        return None
    raise InputError(f"--device {device}: {reason}")


def gpu_runtime(weights: bytes, device: str = "auto") -> Runtime | None:
    """Return the model on a GPU, or None if there is none that gives ONNX Runtime's answers.

    CUDA does not survive a fork, so call this in the process that will serve.
    """
    gpu = find_gpu(device)
    if gpu is None:
        return None
    try:
        from .gpu import TorchRuntime

        return TorchRuntime(gpu, weights)
    except Exception as error:  # the CPU can serve whatever went wrong: the driver, the memory or the model
        reason = str(error).partition("\n")[0] or repr(error)
        log.warning("the risk model runs on the CPU, because %s cannot serve it: %s", gpu, reason)
        return None

"""The interface of the risk network's runtimes, and the choice of a GPU in place of the CPU."""

import logging
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from ...common.errors import InputError
from ...retina.photo import Array
from .interval import Calibration

_DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # Linux's, and WSL's

log = logging.getLogger(__name__)


class Runtime(Protocol):
    """Runs the risk network on a batch of inputs."""

    name: str
    largest_batch: int
    calibration: Calibration | None

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]: ...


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

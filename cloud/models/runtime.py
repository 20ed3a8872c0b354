"""Where the risk network runs: on a GPU if there is one, else on one core through ONNX Runtime."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from ...retina.photo import Array
from ...retina.segmenter import one_core_session

WEIGHTS = Path(__file__).parent / "weights" / "risk.onnx"
_DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # Linux's, and WSL's


class Runtime(Protocol):
    name: str
    largest_batch: int

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]: ...


class CpuRuntime:
    name = "ONNX Runtime, one core"
    largest_batch = 1  # a batch is no cheaper for each image here, and its first image would wait for its last

    def __init__(self, weights: Path | bytes = WEIGHTS) -> None:
        self._session = one_core_session(weights)

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        outputs: list[Array] = self._session.run(None, inputs)
        return outputs


def gpu_runtime(weights: bytes) -> Runtime | None:
    """CUDA does not survive a fork, so call this in the process that will serve."""
    if any(driver.exists() for driver in _DRIVERS) and find_spec("torch") and find_spec("onnx"):
        import torch  # only now, as it takes seconds

        if torch.cuda.is_available():
            from .gpu import TorchRuntime

            return TorchRuntime("cuda", weights)
    return None

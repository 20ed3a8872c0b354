"""The risk network in torch, at half precision. On CUDA each batch size is one recorded graph."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from ...retina.findings import PICTURE_SIZE
from ...retina.graph import MAX_SEGMENTS
from ...retina.photo import Array
from .anatomy import SIGNS
from .features import CLINICAL, SEGMENT_COLUMNS
from .network import RiskNetwork
from .runtime import WEIGHTS

HALF_SUFFIX = ".half"
_BATCHES = (1, 2, 4, 8, 16, 32, 64)
_INPUTS = {
    "picture": ((PICTURE_SIZE, PICTURE_SIZE, 3), torch.uint8),
    "clinical": ((2 * len(CLINICAL),), torch.float32),
    "segments": ((MAX_SEGMENTS, SEGMENT_COLUMNS), torch.float32),
    "ends": ((MAX_SEGMENTS, 2), torch.int32),
    "signs": ((len(SIGNS),), torch.float32),
}

Forward = Callable[[], tuple[Tensor, ...]]


def load_network(weights: Path | bytes = WEIGHTS) -> RiskNetwork:
    """From the ONNX file, which is the only copy of the weights."""
    graph = onnx.load_from_string(weights if isinstance(weights, bytes) else weights.read_bytes()).graph
    stored = {weight.name.removesuffix(HALF_SUFFIX): weight for weight in graph.initializer}
    network = RiskNetwork().eval().requires_grad_(False)
    network.backbone.fuse()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.tensor(onnx.numpy_helper.to_array(stored[name])))
    return network


def _in_full_precision(join: Callable[..., Tensor], device: str) -> Callable[..., Tensor]:
    """Scores are small differences between the head's logits, which half precision would round away."""

    def joined(*parts: Tensor) -> Tensor:
        with torch.autocast(device, enabled=False):
            return join(*(part.float() for part in parts))

    return joined


def _recorded(forward: Forward) -> Forward:
    """Replaying costs one launch, where running the network costs hundreds."""
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # libraries set themselves up on first use, which cannot be recorded
        for _ in range(3):
            forward()
    torch.cuda.current_stream().wait_stream(side)
    # Other threads may be serving the model that this one is to replace.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        outputs = forward()

    def replay() -> tuple[Tensor, ...]:
        graph.replay()
        return outputs

    return replay


class TorchRuntime:
    largest_batch = _BATCHES[-1]

    def __init__(self, device: str, weights: Path | bytes = WEIGHTS) -> None:
        self.name = f"torch, half precision, {torch.cuda.get_device_name() if device == 'cuda' else device}"
        self._device, self._network, self._lock = device, load_network(weights).to(device), threading.Lock()
        self._network.head.join = _in_full_precision(self._network.head.join, device)  # type: ignore[method-assign]
        # A recorded graph has fixed shapes and addresses, so every batch is padded into the front of these.
        self._inputs = {
            name: torch.zeros(self.largest_batch, *shape, dtype=kind, device=device)
            for name, (shape, kind) in _INPUTS.items()
        }
        self._nodes = torch.arange(2 * MAX_SEGMENTS, dtype=torch.int32, device=device)
        self._forwards: dict[int, Forward] = {size: partial(self._forward, size) for size in _BATCHES}
        if device == "cuda":
            self._forwards = {size: _recorded(forward) for size, forward in self._forwards.items()}

    def _forward(self, size: int) -> tuple[Tensor, ...]:
        inputs = {name: tensor[:size] for name, tensor in self._inputs.items()}
        with torch.no_grad(), torch.autocast(self._device, torch.float16, cache_enabled=False):
            return tuple(self._network(**inputs, nodes=self._nodes))

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        count = len(inputs["picture"])
        with self._lock:
            self._inputs["segments"].zero_()
            for name, tensor in self._inputs.items():
                tensor[tuple(map(slice, inputs[name].shape))].copy_(torch.from_numpy(inputs[name]))
            outputs = self._forwards[next(size for size in _BATCHES if size >= count)]()
            return [np.array(output[:count].cpu().numpy()) for output in outputs]

"""Runs the risk network in torch, at half precision. On CUDA, each batch size is one recorded graph."""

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
from . import WEIGHTS, ModelError
from .anatomy import ANATOMY_FEATURES
from .cpu import CpuRuntime
from .cuda_graphs import Forward, RecordedGraph, exclusive
from .features import CLINICAL, SEGMENT_COLUMNS
from .network import RiskNetwork
from .probe import probe_inputs

HALF_SUFFIX = ".half"
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
_INPUTS = {
    "picture": ((PICTURE_SIZE, PICTURE_SIZE, 3), torch.uint8),
    "clinical": ((2 * len(CLINICAL),), torch.float32),
    "segments": ((MAX_SEGMENTS, SEGMENT_COLUMNS), torch.float32),
    "ends": ((MAX_SEGMENTS, 2), torch.int32),
    "signs": ((len(ANATOMY_FEATURES),), torch.float32),
    "coalitions": ((2 ** len(CLINICAL), 2 * len(CLINICAL)), torch.float32),
}
# These are the most that half precision may move each output that an answer is made of.
_TOLERANCES = {
    "risk": 0.002,
    "retina_risks": 0.002,
    "retinal_age": 0.3,
    "confidence": 0.01,
    "scores": 0.01,
    "coalition_risks": 0.002,
}
_PROBE_EYES = 4
_PROBE_SEGMENTS = 250


def load_network(weights: Path | bytes = WEIGHTS) -> RiskNetwork:
    """Return the torch network with the weights of an ONNX file, which is their only copy."""
    data = weights if isinstance(weights, bytes) else weights.read_bytes()
    graph = onnx.load_from_string(data).graph
    stored = {weight.name.removesuffix(HALF_SUFFIX): weight for weight in graph.initializer}
    has_coalitions = any(node.name == "coalitions" for node in graph.input)
    network = RiskNetwork().eval().requires_grad_(False)
    network.backbone.fuse()
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point() or (name.startswith("coalition_risks.") and not has_coalitions):
            continue
        if name not in stored or tuple(stored[name].dims) != tensor.shape:
            raise ModelError(f"it is not the network that `train risk` makes, as its {name} is missing or differs")
        tensor.copy_(torch.tensor(onnx.numpy_helper.to_array(stored[name])))
    return network


def _in_full_precision(join: Callable[..., Tensor], device: str) -> Callable[..., Tensor]:
    """Wrap `join` to run in float32. Scores are small differences of logits, which half precision would lose."""

    def joined(*parts: Tensor) -> Tensor:
        with torch.autocast(device, enabled=False):
            return join(*(part.float() for part in parts))

    return joined


def _select_rows(inputs: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    """Return those eyes of a batch. All eyes share `nodes`."""
    return {name: array if name == "nodes" else array[rows] for name, array in inputs.items()}


class TorchRuntime:
    """Runs the risk network on a torch device.

    Only the weights come from the file, and not its graph, so a file is refused unless ONNX Runtime's outputs agree.
    """

    largest_batch = _BATCH_SIZES[-1]

    def __init__(self, device: str, weights: Path | bytes = WEIGHTS) -> None:
        self._device = torch.device(device)
        self._reference = CpuRuntime(weights)
        self.calibration = self._reference.calibration
        network = load_network(weights)
        network.head.join = _in_full_precision(network.head.join, self._device.type)  # type: ignore[method-assign]
        on_gpu = self._device.type == "cuda"
        with exclusive(self._device):
            device_name = torch.cuda.get_device_name(self._device) if on_gpu else device
            self.name = f"torch, half precision, {device_name}"
            self._network = network.to(self._device)
            # A recorded graph has fixed shapes and addresses, so every batch is padded into the front of these.
            self._inputs = {
                name: torch.zeros(self.largest_batch, *shape, dtype=dtype, device=self._device)
                for name, (shape, dtype) in _INPUTS.items()
                if name in self._reference.input_names
            }
            self._nodes = torch.arange(2 * MAX_SEGMENTS, dtype=torch.int32, device=self._device)
        self._forwards: dict[int, Forward] = {size: partial(self._forward, size) for size in _BATCH_SIZES}
        if on_gpu:
            self._forwards = {size: RecordedGraph(forward, self._device) for size, forward in self._forwards.items()}
        # Each recorded graph may use other kernels, so each is checked.
        self._check_against_reference(_BATCH_SIZES if on_gpu else (_PROBE_EYES,))

    def _forward(self, size: int) -> tuple[Tensor, ...]:
        inputs = {name: tensor[:size] for name, tensor in self._inputs.items()}
        # A graph must not refer to autocast's cache of weights, which is freed on leaving this block.
        with torch.no_grad(), torch.autocast(self._device.type, torch.float16, cache_enabled=False):
            return tuple(self._network(**inputs, nodes=self._nodes))

    def _run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Return the outputs by name, without their padding."""
        count, segments, _ = inputs["segments"].shape
        with exclusive(self._device):
            self._inputs["segments"].zero_()
            for name, tensor in self._inputs.items():
                tensor[tuple(map(slice, inputs[name].shape))].copy_(torch.from_numpy(inputs[name]))
            batch_size = next(size for size in _BATCH_SIZES if size >= count)
            padded = self._forwards[batch_size]()
            arrays = [np.array(output[:count].cpu().numpy()) for output in padded]
        outputs = dict(zip(RiskNetwork.OUTPUTS, arrays, strict=False))
        outputs["scores"] = outputs["scores"][:, :segments]
        if "coalition_risks" in outputs:
            outputs["coalition_risks"] = outputs["coalition_risks"][..., : inputs["coalitions"].shape[1]]
        return outputs

    def _check_against_reference(self, sizes: tuple[int, ...]) -> None:
        probe = probe_inputs(_PROBE_EYES, _PROBE_SEGMENTS)
        expected = self._reference(probe)
        for size in sizes:
            rows = np.arange(size) % _PROBE_EYES
            outputs = self._run(_select_rows(probe, rows))
            for (name, actual), reference in zip(outputs.items(), expected, strict=True):
                difference = abs(actual - reference[rows]).max()
                if name in _TOLERANCES and not difference <= _TOLERANCES[name]:
                    raise ModelError(f"its output `{name}` differs from ONNX Runtime's by {difference:.3g}")

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        outputs = list(self._run(inputs).values())
        finite = np.all([np.isfinite(output).reshape(len(output), -1).all(axis=1) for output in outputs], axis=0)
        if not finite.all():  # an extreme input has overflowed half precision
            for output, exact in zip(outputs, self._reference(_select_rows(inputs, ~finite)), strict=True):
                output[~finite] = exact
        return outputs

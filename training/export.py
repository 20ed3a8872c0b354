"""From trained torch networks to the ONNX files that ship."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from ..cloud.models.gpu import HALF_SUFFIX
from ..cloud.models.network import RiskNetwork
from ..cloud.models.risk import Subject, network_inputs, redrawer_beside
from ..cloud.models.sccim import Redrawer
from ..retina import photo
from ..retina.findings import PICTURE_SIZE
from ..retina.photo import Array
from ..retina.segmenter import network_input
from .datasets import photographs
from .segmenter import SHARES
from .unet import UNet


def _save(program: "torch.onnx.ONNXProgram | None", path: Path, half: bool = False) -> None:
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with the paths of the machine that trained it
    if half:
        del graph.value_info[:]  # ONNX Runtime works the shapes out again
    large = [weight for weight in graph.initializer if weight.data_type == onnx.TensorProto.FLOAT and weight.dims[1:]]
    for weight in large if half else []:  # stored in half the space; ONNX Runtime widens them once, on loading
        name = weight.name
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight).astype(np.float16), name + HALF_SUFFIX)
        )
        graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, data: Path, without: Collection[str]) -> None:
        sources = (source for name in SHARES if name not in without for source in photographs(data, name, "train")[:4])
        self.inputs = ({"contrast": network_input(source.eye())} for source in sources)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


class _Probabilities(torch.nn.Module):
    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, contrast: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(self.network(contrast))


def export_float_segmenter(network: UNet, path: Path) -> None:
    example = (torch.zeros(1, photo.SIZE, photo.SIZE, 3),)
    sides = {axis: 32 * torch.export.Dim(name, min=2, max=32) for axis, name in ((1, "down"), (2, "across"))}
    program = torch.onnx.export(
        _Probabilities(network).eval(), example, input_names=["contrast"], dynamic_shapes=(sides,), verbose=False
    )
    _save(program, path)


def export_segmenter(network: UNet, data: Path, path: Path, without: Collection[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch) / "float.onnx"
        export_float_segmenter(network, exact)
        quantization.quantize_static(
            exact,
            path,
            _Calibration(data, without),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize", "Transpose", "DepthToSpace"],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, x86 sums full-range products in 16 bits, which saturate
        )


def export_risk(network: RiskNetwork, examples: Sequence[Subject], path: Path) -> None:
    """Unoptimised, so that each weight keeps its name and the GPU's torch can read this file too."""
    network.backbone.fuse()
    inputs = {name: torch.from_numpy(array) for name, array in network_inputs(examples).items()}
    free = torch.export.Dim.DYNAMIC
    sizes = {name: {0: free, 1: free} if name in ("segments", "ends") else {0: free} for name in inputs}
    program = torch.onnx.export(
        network.eval(), kwargs=inputs, output_names=network.OUTPUTS, dynamic_shapes=sizes, optimize=False, verbose=False
    )
    _save(program, path, half=True)


def export_redrawer(redrawer: Redrawer, risk_path: Path) -> None:
    example = (
        torch.zeros(1, PICTURE_SIZE, PICTURE_SIZE, 3, dtype=torch.uint8),
        torch.zeros(1, 1, PICTURE_SIZE, PICTURE_SIZE),
    )
    _save(torch.onnx.export(redrawer.eval(), example, verbose=False), redrawer_beside(risk_path), half=True)

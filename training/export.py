"""From trained torch networks to the ONNX files that ship."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from ..cloud.models.classifiers import GradingNetwork
from ..cloud.models.gpu import HALF_SUFFIX
from ..cloud.models.network import RiskNetwork
from ..cloud.models.risk import Subject, network_inputs, redrawer_beside
from ..cloud.models.sccim import Redrawer
from ..retina import photo
from ..retina.findings import PICTURE_SIZE
from ..retina.photo import Array
from ..retina.segmenter import network_input
from .datasets import photographs
from .rewrites import move_whole_pixels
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
    def __init__(self, inputs: Iterator[dict[str, Array]]) -> None:
        self.inputs = inputs

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def _quantise(exact: Path, path: Path, examples: Iterator[dict[str, Array]], **which: object) -> None:
    quantization.quantize_static(
        exact,
        path,
        _Calibration(examples),
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=True,  # without VNNI, x86 sums full-range products in 16 bits, which saturate
        **which,
    )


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
        sources = (source for name in SHARES if name not in without for source in photographs(data, name, "train")[:4])
        examples = ({"contrast": network_input(source.eye())} for source in sources)
        _quantise(
            exact, path, examples, op_types_to_quantize=["Conv", "Relu", "Add", "Resize", "Transpose", "DepthToSpace"]
        )
    move_whole_pixels((model := onnx.load(path)).graph)
    onnx.save(model, path)


def export_grader(network: GradingNetwork, examples: Sequence[dict[str, Array]], path: Path, **metadata: str) -> None:
    """The residual blocks become INT8. Attention and the heads are small, and stay exact."""
    inputs = {name: torch.from_numpy(np.concatenate([array] * 2)) for name, array in examples[0].items()}
    sizes = {name: {0: torch.export.Dim.DYNAMIC} for name in inputs}
    program = torch.onnx.export(
        network.cpu().eval(), kwargs=inputs, output_names=network.OUTPUTS, dynamic_shapes=sizes, verbose=False
    )
    assert program is not None
    chosen = [
        node.name
        for node in program.model.graph
        if node.op_type in ("Conv", "Relu", "Add", "MaxPool")
        if "resnet.ResNet" in (inside := node.metadata_props.get("pkg.torch.onnx.class_hierarchy", ""))
        if "SelfAttention" not in inside or node.op_type == "Conv"
    ]
    with tempfile.TemporaryDirectory() as scratch:
        _save(program, exact := Path(scratch) / "float.onnx")
        _quantise(
            exact,
            path,
            iter(examples),
            nodes_to_quantize=chosen,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
        )
    describe(path, **metadata)


def describe(path: Path, **metadata: str) -> None:
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | metadata)
    onnx.save(model, path)


def export_risk(network: RiskNetwork, examples: Sequence[Subject], path: Path) -> None:
    """Unoptimised, so that each weight keeps its name and the GPU's torch can read this file too."""
    network.backbone.fuse()
    inputs = {name: torch.from_numpy(array) for name, array in network_inputs(examples).items()}
    free = torch.export.Dim.DYNAMIC
    sizes = {name: {0: free, 1: free} if name in ("segments", "ends", "coalitions") else {0: free} for name in inputs}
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

"""Exports trained torch networks to the ONNX files that are shipped."""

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
from ..cloud.models.risk import Subject, generator_path, network_inputs
from ..cloud.models.sccim import CounterfactualGenerator
from ..retina import photo
from ..retina.findings import PICTURE_SIZE
from ..retina.photo import Array
from ..retina.segmenter import network_input
from .datasets import photographs
from .onnx_rewrites import replace_slow_resampling
from .segmenter import SAMPLING_WEIGHTS
from .unet import UNet

_GRADER_INT8_OPS = ("Conv", "Relu", "Add", "MaxPool")


def _store_as_half(graph: onnx.GraphProto) -> None:
    """Store the weight matrices in float16. ONNX Runtime casts them back once, on loading."""
    del graph.value_info[:]  # ONNX Runtime infers the shapes again
    large = [weight for weight in graph.initializer if weight.data_type == onnx.TensorProto.FLOAT and weight.dims[1:]]
    for weight in large:
        name = weight.name
        halved = onnx.numpy_helper.to_array(weight).astype(np.float16)
        weight.CopyFrom(onnx.numpy_helper.from_array(halved, name + HALF_SUFFIX))
        graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))


def _save(program: "torch.onnx.ONNXProgram | None", path: Path, half: bool = False) -> None:
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with the paths of the machine that trained it
    if half:
        _store_as_half(graph)
    onnx.save(model, path)


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Iterator[dict[str, Array]]) -> None:
        self.inputs = inputs

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def _quantise(float_path: Path, path: Path, examples: Iterator[dict[str, Array]], **options: object) -> None:
    quantization.quantize_static(
        float_path,
        path,
        _CalibrationReader(examples),
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=True,  # without VNNI, x86 sums full-range products in 16 bits, which saturate
        **options,
    )


class _Probabilities(torch.nn.Module):
    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, contrast: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(self.network(contrast))


def export_float_segmenter(network: UNet, path: Path) -> None:
    """Export the segmenter without quantising it."""
    example = (torch.zeros(1, photo.SIZE, photo.SIZE, 3),)
    sides = {axis: 32 * torch.export.Dim(name, min=2, max=32) for axis, name in ((1, "down"), (2, "across"))}
    program = torch.onnx.export(
        _Probabilities(network).eval(), example, input_names=["contrast"], dynamic_shapes=(sides,), verbose=False
    )
    _save(program, path)


def export_segmenter(network: UNet, data: Path, path: Path, without: Collection[str] = ()) -> None:
    """Export the segmenter as INT8, calibrated on a few photographs of each training set."""
    with tempfile.TemporaryDirectory() as scratch:
        float_path = Path(scratch) / "float.onnx"
        export_float_segmenter(network, float_path)
        sources = (
            source
            for name in SAMPLING_WEIGHTS
            if name not in without
            for source in photographs(data, name, "train")[:4]
        )
        examples = ({"contrast": network_input(source.eye())} for source in sources)
        _quantise(
            float_path,
            path,
            examples,
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize", "Transpose", "DepthToSpace"],
        )
    model = onnx.load(path)
    replace_slow_resampling(model.graph)
    onnx.save(model, path)


def _is_quantised(op_type: str, class_hierarchy: str) -> bool:
    """Return whether a grader's node becomes INT8, given the torch modules that it lies within."""
    if op_type not in _GRADER_INT8_OPS or "resnet.ResNet" not in class_hierarchy:
        return False
    return op_type == "Conv" or "SelfAttention" not in class_hierarchy


def export_grader(network: GradingNetwork, examples: Sequence[dict[str, Array]], path: Path, **metadata: str) -> None:
    """Export a grader with INT8 residual blocks. The attention and the heads are small, and stay in float32."""
    inputs = {name: torch.from_numpy(np.concatenate([array] * 2)) for name, array in examples[0].items()}
    sizes = {name: {0: torch.export.Dim.DYNAMIC} for name in inputs}
    program = torch.onnx.export(
        network.cpu().eval(), kwargs=inputs, output_names=network.OUTPUTS, dynamic_shapes=sizes, verbose=False
    )
    assert program is not None
    chosen = [
        node.name
        for node in program.model.graph
        if _is_quantised(node.op_type, node.metadata_props.get("pkg.torch.onnx.class_hierarchy", ""))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        float_path = Path(scratch) / "float.onnx"
        _save(program, float_path)
        _quantise(
            float_path, path, iter(examples), nodes_to_quantize=chosen, op_types_to_quantize=list(_GRADER_INT8_OPS)
        )
    set_metadata(path, **metadata)


def set_metadata(path: Path, **metadata: str) -> None:
    """Add entries to an ONNX file's metadata."""
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | metadata)
    onnx.save(model, path)


def export_risk(network: RiskNetwork, examples: Sequence[Subject], path: Path) -> None:
    """Export the risk network unoptimised, so that each weight keeps its name and torch can load the file too."""
    network.backbone.fuse()
    inputs = {name: torch.from_numpy(array) for name, array in network_inputs(examples).items()}
    dynamic = torch.export.Dim.DYNAMIC
    sizes = {
        name: {0: dynamic, 1: dynamic} if name in ("segments", "ends", "coalitions") else {0: dynamic}
        for name in inputs
    }
    program = torch.onnx.export(
        network.eval(), kwargs=inputs, output_names=network.OUTPUTS, dynamic_shapes=sizes, optimize=False, verbose=False
    )
    _save(program, path, half=True)


def export_redrawer(redrawer: CounterfactualGenerator, risk_path: Path) -> None:
    """Export SCCIM's generator beside the risk model's file."""
    example = (
        torch.zeros(1, PICTURE_SIZE, PICTURE_SIZE, 3, dtype=torch.uint8),
        torch.zeros(1, 1, PICTURE_SIZE, PICTURE_SIZE),
    )
    _save(torch.onnx.export(redrawer.eval(), example, verbose=False), generator_path(risk_path), half=True)

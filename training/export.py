"""From trained torch networks to the ONNX files that ship."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from ..cloud.models.features import clinical_vector, graph_inputs, picture_pixels
from ..cloud.models.network import RiskNetwork
from ..retina import photo
from ..retina.findings import Findings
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
    large = [weight for weight in graph.initializer if weight.data_type == onnx.TensorProto.FLOAT and weight.dims[1:]]
    for weight in large if half else []:  # stored in half the space; ONNX Runtime widens them once, on loading
        name = weight.name
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight).astype(np.float16), f"{name}16")
        )
        graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, data: Path) -> None:
        sources = (source for name in SHARES for source in photographs(data, name, "train")[:4])
        self.inputs = ({"contrast": network_input(photo.crop(photo.decode(source.read())))} for source in sources)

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
    _save(torch.onnx.export(_Probabilities(network).eval(), example, input_names=["contrast"], verbose=False), path)


def export_segmenter(network: UNet, data: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch) / "float.onnx"
        export_float_segmenter(network, exact)
        quantization.quantize_static(
            exact,
            path,
            _Calibration(data),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize", "Transpose", "DepthToSpace"],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, x86 sums full-range products in 16 bits, which saturate
        )


def export_risk(network: RiskNetwork, example: Findings, path: Path) -> None:
    graph = {name: torch.from_numpy(array)[None] for name, array in graph_inputs(example.graph).items()}
    picture = torch.tensor(picture_pixels(example.picture))[None]
    clinical = torch.from_numpy(np.stack([clinical_vector({})] * 2))[None]
    free = torch.export.Dim.DYNAMIC
    sizes = {name: {1: free, 2: free} if name == "adjacency" else {1: free} for name in graph}
    program = torch.onnx.export(
        network,
        kwargs={"picture": picture, "clinical": clinical, "graph": graph},
        input_names=["picture", "clinical", *graph],
        output_names=["risks", "scores"],
        dynamic_shapes={"picture": None, "clinical": None, "graph": sizes},
        verbose=False,
    )
    _save(program, path, half=True)

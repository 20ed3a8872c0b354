"""Risk models that differ from the shipped one, as users' own do."""

import numpy as np
import onnx

from opticnerve.cloud.models import WEIGHTS


def without_coalitions():
    """Return a file with the inputs and outputs that 0.5.0 exported, and with no calibration."""
    model = onnx.shape_inference.infer_shapes(onnx.load(WEIGHTS))
    inputs = [one.name for one in model.graph.input if one.name != "coalitions"]
    outputs = [one.name for one in model.graph.output if one.name != "coalition_risks"]
    return onnx.utils.Extractor(model).extract_model(inputs, outputs).SerializeToString()


def with_another_bias():
    """Return a file with one weight changed, and the shipped model's metadata."""
    model = onnx.load(WEIGHTS)
    (bias,) = (weight for weight in model.graph.initializer if weight.name == "head.risk.2.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 0.02, bias.name))
    return model.SerializeToString()


def with_output_halved(name):
    """Return a file with the shipped weights in another graph."""
    model = onnx.load(WEIGHTS)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["whole" if one == name else one for one in names]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.5), "one half"))
    model.graph.node.append(onnx.helper.make_node("Mul", ["whole", "one half"], [name]))
    return model.SerializeToString()

"""Rewrites the quantised segmenter's graph so that it gives bit-identical outputs sooner.

Resize and DepthToSpace move a byte at a time, and took a fifth of its time. What replaces them moves whole pixels and
rows, of one picture. ONNX Runtime computes with channels last, so the outer transposes cancel against its own.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

Steps = Sequence[tuple[str, tuple[int, ...]]]  # an operator, and its axes or shape


def _resize_steps(channels: int) -> Steps:
    """Return the steps that double the width and height by repeating each pixel."""
    return (
        ("Transpose", (0, 2, 3, 1)),
        ("Concat", (3,)),
        ("Concat", (2,)),
        ("Reshape", (0, 0, 2, -1)),
        ("Flatten", (3,)),
        ("Reshape", (0, -1, channels)),
        ("Unsqueeze", (0,)),
        ("Transpose", (0, 3, 1, 2)),
    )


def _depth_to_space_steps(channels: int) -> Steps:
    """Return the steps that spread each four channels over a block of 2x2 pixels, first across and then down."""
    layers = channels // 4
    return (
        ("Transpose", (0, 2, 3, 1)),
        ("Reshape", (0, 0, 0, 2 * layers, 2)),
        ("Transpose", (0, 3, 1, 2, 4)),
        ("Reshape", (layers, 2, 0, -1)),
        ("Transpose", (0, 2, 1, 3)),
        ("Flatten", (3,)),
        ("Unsqueeze", (0, 1)),
        ("Reshape", (1, layers, -1, 0)),
    )


_REPLACEMENTS = {"Resize": _resize_steps, "DepthToSpace": _depth_to_space_steps}


def _node(graph: onnx.GraphProto, kind: str, values: tuple[int, ...], source: str, result: str) -> onnx.NodeProto:
    if kind == "Transpose":
        return helper.make_node(kind, [source], [result], perm=values)
    if kind == "Concat":
        return helper.make_node(kind, [source, source], [result], axis=values[0])
    if kind == "Flatten":
        return helper.make_node(kind, [source], [result], axis=values[0])
    name = f"{result}_by"
    graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    return helper.make_node(kind, [source, name], [result])


def replace_slow_resampling(graph: onnx.GraphProto) -> None:
    """Replace each Resize and DepthToSpace, with the dequantisation before it and the quantisation after it."""
    producers = {node.output[0]: node for node in graph.node}
    weights = {weight.name: weight for weight in graph.initializer}
    for slow in [node for node in graph.node if node.op_type in _REPLACEMENTS]:
        dequantise = producers[slow.input[0]]
        quantise = next(node for node in graph.node if slow.output[0] in node.input)
        source = dequantise.input[0]
        convolution = producers[producers[source].input[0]]
        kernel = weights[producers[convolution.input[1]].input[0]]
        steps = _REPLACEMENTS[slow.op_type](kernel.dims[0])
        for position, (kind, values) in enumerate(steps, 1 - len(steps)):
            result = quantise.output[0]  # the last step, at position 0, takes over this name
            if position:
                result += str(position)
            graph.node.insert(list(graph.node).index(dequantise), _node(graph, kind, values, source, result))
            source = result
        for node in (dequantise, slow, quantise):
            graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for unused in [weight for weight in graph.initializer if weight.name not in used]:
        graph.initializer.remove(unused)
    del graph.value_info[:]  # ONNX Runtime infers the shapes again

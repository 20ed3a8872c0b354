"""Changes the quantised segmenter's graph so that it gives the same bits sooner.

Resize and DepthToSpace move a byte at a time, and took a fifth of its time. What replaces them moves whole pixels and
rows, of one picture. ONNX Runtime computes with channels last, so the outer transposes cancel against its own.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

Steps = Sequence[tuple[str, tuple[int, ...]]]  # an operator, and its axes or shape


def _doubling(channels: int) -> Steps:
    each_twice = ("Transpose", (0, 2, 3, 1)), ("Concat", (3,)), ("Concat", (2,))
    in_rows = ("Reshape", (0, 0, 2, -1)), ("Flatten", (3,)), ("Reshape", (0, -1, channels)), ("Unsqueeze", (0,))
    return *each_twice, *in_rows, ("Transpose", (0, 3, 1, 2))


def _shuffling(channels: int) -> Steps:
    layers = channels // 4
    across = ("Transpose", (0, 2, 3, 1)), ("Reshape", (0, 0, 0, 2 * layers, 2)), ("Transpose", (0, 3, 1, 2, 4))
    down = ("Reshape", (layers, 2, 0, -1)), ("Transpose", (0, 2, 1, 3)), ("Flatten", (3,))
    return *across, *down, ("Unsqueeze", (0, 1)), ("Reshape", (1, layers, -1, 0))


_IN_PLACE_OF = {"Resize": _doubling, "DepthToSpace": _shuffling}


def _node(graph: onnx.GraphProto, kind: str, values: tuple[int, ...], source: str, result: str) -> onnx.NodeProto:
    if kind == "Transpose":
        return helper.make_node(kind, [source], [result], perm=values)
    if kind in ("Concat", "Flatten"):
        return helper.make_node(kind, [source] * (1 + (kind == "Concat")), [result], axis=values[0])
    graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name := f"{result}_by"))
    return helper.make_node(kind, [source, name], [result])


def move_whole_pixels(graph: onnx.GraphProto) -> None:
    makers, weights = {node.output[0]: node for node in graph.node}, {one.name: one for one in graph.initializer}
    for slow in [node for node in graph.node if node.op_type in _IN_PLACE_OF]:
        widening, narrowing = makers[slow.input[0]], next(node for node in graph.node if slow.output[0] in node.input)
        convolution = makers[makers[source := widening.input[0]].input[0]]
        steps = _IN_PLACE_OF[slow.op_type](weights[makers[convolution.input[1]].input[0]].dims[0])
        for left, (kind, values) in enumerate(steps, 1 - len(steps)):
            result = f"{narrowing.output[0]}{left or ''}"
            graph.node.insert(list(graph.node).index(widening), _node(graph, kind, values, source, result))
            source = result
        for node in (widening, slow, narrowing):
            graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for unused in [weight for weight in graph.initializer if weight.name not in used]:
        graph.initializer.remove(unused)
    del graph.value_info[:]  # ONNX Runtime works the shapes out again

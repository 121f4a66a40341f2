"""Token reduction. At paper size, attention to thousands of keys and values takes longest."""

import copy
from itertools import pairwise

import onnx
from onnx import helper

from core.bundle import CONTENT, CONTEXT
from export.attention import OPERATOR

# Odd steps pick along diagonals, not columns, of a 64-token row.
STEPS = (15, 7, 5, 3, 2)


def attended(graph: onnx.GraphProto) -> list[str]:
    """The keys and values whose number grows with the graph's picture. A lite model has none."""
    given = {value.name for value in graph.input}
    if CONTENT not in given:
        return [
            output.name
            for output in graph.output
            if any(dim.dim_param == "tokens" for dim in output.type.tensor_type.shape.dim)
        ]
    # A local model attends to its context, not to itself.
    return [
        name
        for node in graph.node
        if node.op_type == OPERATOR and node.input[2] not in given and CONTEXT not in given
        for name in node.input[1:3]
    ]


def reduced(original: onnx.ModelProto, step: int, merge: bool) -> onnx.ModelProto:
    """One token for each `step` neighbours: with `merge` their mean, or else the first of them.

    Means suit attention that is spread wide, and picks suit attention that seeks single tokens.
    """
    model = copy.deepcopy(original)
    graph = model.graph
    window = {"kernel_shape": [step], "auto_pad": "SAME_UPPER"} if merge else {"kernel_shape": [1]}
    swap = ("Transpose", {"perm": [0, 2, 1]})
    steps = (swap, ("AveragePool", window | {"strides": [step]}), swap)
    for name in attended(graph):
        chain = [f"{name}_all", f"{name}_by_channel", f"{name}_pooled", name]
        place = next(index for index, node in enumerate(graph.node) if name in node.output)
        graph.node[place].output[0] = chain[0]
        for (source, target), (operator, options) in zip(pairwise(chain), steps, strict=True):
            place += 1
            node = helper.make_node(operator, [source], [target], target, **options)
            graph.node.insert(place, node)
            graph.value_info.append(
                helper.make_tensor_value_info(source, onnx.TensorProto.FLOAT, None)
            )
    return model

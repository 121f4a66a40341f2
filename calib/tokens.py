"""Style-token reduction. At paper size, cross-attention to thousands of them takes longest."""

import copy
from itertools import pairwise

import onnx
from onnx import helper

# Odd steps pick along diagonals, not columns, of a 64-token row.
STEPS = (15, 7, 5, 3, 2)


def token_outputs(style_graph: onnx.ModelProto) -> list[str]:
    """The keys and values whose number grows with the style. A lite model has none."""
    return [
        output.name
        for output in style_graph.graph.output
        if any(dim.dim_param == "tokens" for dim in output.type.tensor_type.shape.dim)
    ]


def reduced(style_graph: onnx.ModelProto, step: int, merge: bool) -> onnx.ModelProto:
    """One token for each `step` neighbours: with `merge` their mean, or else the first of them.

    Means suit attention that is spread wide, and picks suit attention that seeks single tokens.
    """
    model = copy.deepcopy(style_graph)
    graph, names = model.graph, token_outputs(style_graph)
    for node in graph.node:
        for ends in (node.input, node.output):
            ends[:] = [f"{name}_all" if name in names else name for name in ends]
    window = {"kernel_shape": [step], "auto_pad": "SAME_UPPER"} if merge else {"kernel_shape": [1]}
    swap = {"perm": [0, 2, 1]}
    for name in names:
        chain = [f"{name}_all", f"{name}_by_channel", f"{name}_pooled", name]
        steps = (
            ("Transpose", swap),
            ("AveragePool", window | {"strides": [step]}),
            ("Transpose", swap),
        )
        for (source, target), (operator, options) in zip(pairwise(chain), steps, strict=True):
            graph.node.append(helper.make_node(operator, [source], [target], target, **options))
            graph.value_info.append(
                helper.make_tensor_value_info(source, onnx.TensorProto.FLOAT, None)
            )
    return model

"""Style-token reduction. At paper size, cross-attention to thousands of them takes longest."""

import copy

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Every nth token is kept. Odd steps pick along diagonals, not columns, of a 64-token row.
STEPS = (7, 5, 3, 2)


def token_outputs(style_graph: onnx.ModelProto) -> list[str]:
    """The keys and values whose number grows with the style. A lite model has none."""
    return [
        output.name
        for output in style_graph.graph.output
        if any(dim.dim_param == "tokens" for dim in output.type.tensor_type.shape.dim)
    ]


def thinned(style_graph: onnx.ModelProto, step: int) -> onnx.ModelProto:
    model = copy.deepcopy(style_graph)
    graph, names = model.graph, token_outputs(style_graph)
    bounds = {"thin_start": 0, "thin_end": 2**31 - 1, "thin_axis": 1, "thin_step": step}
    graph.initializer.extend(
        numpy_helper.from_array(np.array([value]), name) for name, value in bounds.items()
    )
    for node in graph.node:
        node.output[:] = [f"{name}_all" if name in names else name for name in node.output]
    for name in names:
        graph.value_info.append(
            helper.make_tensor_value_info(f"{name}_all", onnx.TensorProto.FLOAT, None)
        )
        graph.node.append(
            helper.make_node("Slice", [f"{name}_all", *bounds], [name], f"thin_{name}")
        )
    return model

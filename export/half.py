"""The FP16 graph: everything in half precision, but for the nodes that cannot bear it."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
# A sum over the picture grows with its size, squares underflow, and what follows a variance is
# tiny.
STATISTICS = {"ReduceMean", "ReduceSum", "Pow", "Sqrt", "Reciprocal"}
# The work that FP16 is for. Besides, TensorRT-RTX gets dynamic FP32 products wrong on Turing.
HEAVY = {"Conv", "ConvTranspose", "MatMul", "Gemm", "MultiHeadAttention"}
# These must have the precision of the layer that they feed.
HEAVY |= {"QuantizeLinear", "DequantizeLinear"}


def element_types(graph: onnx.GraphProto) -> dict[str, int]:
    values = (*graph.input, *graph.value_info, *graph.output)
    types: dict[str, int] = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def full_precision_nodes(graph: onnx.GraphProto, overflowing: set[str]) -> set[str]:
    """The overflowing nodes, statistics, tables made from sizes, and light work on those alone."""
    types = element_types(graph)
    constants = {tensor.name for tensor in graph.initializer}
    nodes: set[str] = set()
    full: set[str] = set()
    for node in graph.node:
        floats = [name for name in node.input if types.get(name) == FLOAT and name not in constants]
        # FP16 cannot count past 2048, but holds every uint8.
        from_pixels = types.get(node.input[0]) == TensorProto.UINT8
        follows = node.op_type not in HEAVY and not from_pixels and full.issuperset(floats)
        if node.name in overflowing or node.op_type in STATISTICS or follows:
            nodes.add(node.name)
            full.update(node.output)
    return nodes


def to_half(model: onnx.ModelProto, overflowing: set[str]) -> onnx.ModelProto:
    """Inputs and outputs keep their types, so one style code serves both precisions."""
    half = copy.deepcopy(model)
    graph = half.graph
    original, types = element_types(graph), element_types(graph)
    stays_full = full_precision_nodes(graph, overflowing)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    outputs = {output.name for output in graph.output}
    nodes: list[onnx.NodeProto] = []
    renamed: dict[str, str] = {}

    def as_type(name: str, wanted: int) -> str:
        source = renamed.get(name, name)
        if types[source] == wanted:
            return source
        converted = f"{name}_as_{TensorProto.DataType.Name(wanted).lower()}"
        if converted not in types:
            types[converted] = wanted
            if name in weights:
                weights[converted] = numpy_helper.from_array(
                    numpy_helper.to_array(weights[name]).astype(np.float16), converted
                )
            else:
                nodes.append(helper.make_node("Cast", [source], [converted], converted, to=wanted))
        return converted

    for node in copy.deepcopy(list(graph.node)):
        wanted = FLOAT if node.name in stays_full else HALF
        for index, name in enumerate(node.input):
            if node.op_type == "Shape":
                node.input[index] = renamed.get(name, name)
            # Resize takes its scales as FP32 whatever it resizes.
            elif original.get(name) == FLOAT and not (node.op_type == "Resize" and index):
                node.input[index] = as_type(name, wanted)
        nodes.append(node)
        for index, name in enumerate(node.output):
            if original.get(name) != FLOAT or wanted == FLOAT:
                continue
            if node.op_type == "Cast":
                next(attribute for attribute in node.attribute if attribute.name == "to").i = HALF
            if name in outputs:
                renamed[name] = node.output[index] = f"{name}_half"
                nodes.append(
                    helper.make_node("Cast", [renamed[name]], [name], f"{name}_out", to=FLOAT)
                )
            types[node.output[index]] = HALF

    used = {name for node in nodes for name in node.input}
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(tensor for name, tensor in weights.items() if name in used)
    described = [value for value in model.graph.value_info if value.name not in weights]
    del graph.value_info[:]
    graph.value_info.extend(described)
    for value in graph.value_info:
        value.type.tensor_type.elem_type = types[value.name]
    return half

"""The arithmetic and memory traffic of a graph's heavy layers, counted from its shapes."""

from math import prod
from typing import NamedTuple

import openvino as ov

from core.bundle import CONTENT, Bundle, graph_file
from runtime.backends.base import Arrays

# NVIDIA's figures for the T4, in FP16.
T4_FLOPS, T4_BYTES_PER_SECOND = 65e12, 320e9
FP16_BYTES = 2


class Cost(NamedTuple):
    flops: int
    bytes: int

    @property
    def t4_seconds(self) -> float:
        """A floor: the layer at the card's peak, with all the light work fused into it for free."""
        return max(self.flops / T4_FLOPS, self.bytes / T4_BYTES_PER_SECOND)


def layer_costs(bundle: Bundle, inputs: Arrays) -> dict[str, Cost]:
    """By name, for the content graph's convolutions, matrix products and attentions."""
    model = ov.Core().read_model(bundle.verified(graph_file(CONTENT, "fp32")))
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    costs = {}
    for node in model.get_ordered_ops():
        if multiplies := count_multiplies(node):
            ports = (*node.input_values(), *node.outputs())
            costs[onnx_name(node)] = Cost(
                2 * multiplies, FP16_BYTES * sum(prod(p.shape) for p in ports)
            )
    return costs


def onnx_name(node: ov.Node) -> str:
    """OpenVINO splits off a layer's bias, and the ONNX node's name may go with it."""
    if node.get_type_name() == "ConvolutionBackpropData":
        reader = next(iter(node.output(0).get_target_inputs())).get_node()
        return str(reader.get_friendly_name())
    return str(node.get_friendly_name()).partition("/")[0]


def count_multiplies(node: ov.Node) -> int:
    match node.get_type_name():
        case "Convolution":
            return int(prod(node.output(0).shape) * prod(list(node.input_value(1).shape)[1:]))
        case "ConvolutionBackpropData":
            return int(prod(node.input_value(0).shape) * prod(list(node.input_value(1).shape)[1:]))
        case "MatMul":
            inner = list(node.input_value(0).shape)[
                -2 if node.get_attributes()["transpose_a"] else -1
            ]
            return int(prod(node.output(0).shape) * inner)
        case "ScaledDotProductAttention":
            return int(2 * prod(node.output(0).shape) * list(node.input_value(1).shape)[-2])
    return 0

"""Finding the nodes whose values come near FP16's limit on extreme pictures."""

import copy

import numpy as np
import onnx
import openvino as ov
from onnx import TensorProto, helper, numpy_helper

from core.bundle import CONTENT, CONTEXT, CONTEXT_WEIGHT, STYLE
from core.images import Pixels
from core.patterns import pattern
from export.attention import OPERATOR
from export.half import element_types
from runtime.backends.base import Arrays

# A quarter of the largest FP16 number leaves room for pictures that the audit did not try.
SAFE_PEAK = float(np.finfo(np.float16).max) / 4


def extreme_pictures(large_side: int) -> dict[str, Pixels]:
    rng = np.random.default_rng(0)
    black = np.zeros((64, 64, 3), np.uint8)
    spark = black.copy()
    spark[28:36, 28:36] = 255
    return {
        "white": black + 255,
        "black": black,
        "flat": black + np.array([255, 0, 255], np.uint8),
        "noise": rng.integers(0, 2, black.shape, np.uint8) * 255,
        # The least variance with the most contrast: the worst case for a normalisation.
        "spark": spark,
        "large": pattern(large_side, large_side),
    }


class Probe:
    """An FP32 graph that also reports each node's peak, counting what it computes on the way."""

    def __init__(self, model: onnx.ModelProto) -> None:
        probed = copy.deepcopy(model)
        self.graph = probed.graph
        self.outputs = [output.name for output in model.graph.output]
        self.graph.initializer.append(numpy_helper.from_array(np.array([-1]), "probe_last_axis"))
        types = element_types(model.graph)
        # The nodes that a value passes through, by the name of that value's peak.
        self.nodes: dict[str, list[str]] = {}
        readers: dict[str, list[str]] = {}
        for node in model.graph.node:
            for name in node.input:
                readers.setdefault(name, []).append(node.name)
        for node in model.graph.node:
            for name in node.output:
                if types.get(name) == TensorProto.FLOAT:
                    self.nodes[self.peak(self.add("Abs", name))] = [
                        node.name,
                        *readers.get(name, []),
                    ]
            if node.op_type == "LayerNormalization":
                self.nodes[self.peak_squared_length(node.input[0])] = [node.name]
            if node.op_type == OPERATOR:
                # By Cauchy and Schwarz no score exceeds the longest query times the longest key.
                # Each is scaled by 1/sqrt(head size), which is at most 1/4 for a head that fuses.
                bound = self.add(
                    "Sqrt", self.add("Mul", *map(self.peak_squared_length, node.input[:2]))
                )
                self.nodes[self.add("Mul", bound, self.add("Constant", value_float=0.25))] = [
                    node.name
                ]
        self.graph.output.extend(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in self.nodes
        )
        core = ov.Core()
        options = {"INFERENCE_PRECISION_HINT": "f32"}
        self.compiled = core.compile_model(
            core.read_model(probed.SerializeToString()), "CPU", options
        )
        self.overflowing = {
            node
            for weight in model.graph.initializer
            if types[weight.name] == TensorProto.FLOAT
            and (abs(numpy_helper.to_array(weight)) > SAFE_PEAK).any()
            for node in readers.get(weight.name, [])
        }

    def add(self, operator: str, *inputs: str, **attributes: float) -> str:
        name = f"probe{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def peak(self, name: str) -> str:
        return self.add("ReduceMax", name, keepdims=0)

    def peak_squared_length(self, name: str) -> str:
        return self.peak(self.add("ReduceSum", self.add("Mul", name, name), "probe_last_axis"))

    def __call__(self, inputs: Arrays) -> Arrays:
        results = self.compiled(inputs)
        for peak, nodes in self.nodes.items():
            if not results[peak] <= SAFE_PEAK:
                self.overflowing.update(nodes)
        return {name: results[name] for name in self.outputs}


def audit(graphs: dict[str, onnx.ModelProto], local: bool) -> dict[str, set[str]]:
    """The names of the nodes that must stay FP32, by graph."""
    style, content = Probe(graphs[STYLE]), Probe(graphs[CONTENT])
    no_context = {
        value.name: np.zeros(
            [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim], np.float32
        )
        for value in graphs[CONTENT].graph.input
        if value.name in (CONTEXT, CONTEXT_WEIGHT)
    }
    # Only sums grow with the picture. CAPE's have under 100 terms, and `export.half` keeps the rest
    # in FP32. So a paper-size model, for which a megapixel takes a minute, gets a smaller picture.
    *small, large = (picture[None] for picture in extreme_pictures(1024 if local else 256).values())
    codes = [style({STYLE: picture}) for picture in small]
    for picture in small:
        for code in codes:
            content({CONTENT: picture} | code | no_context)
    content({CONTENT: large} | style({STYLE: large}) | no_context)
    return {STYLE: style.overflowing, CONTENT: content.overflowing}

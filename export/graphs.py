"""Tracing a model into its two ONNX graphs."""

import logging
import warnings
from typing import Any

import onnx
import torch
import torch.fx.config
from torch import Tensor, nn
from torch.export import Dim

from core.bundle import CONTENT, CONTEXT, CONTEXT_USED, CONTEXT_WEIGHT, PAINTED, STYLE
from core.models import Styler
from core.models.pixels import from_pixels, to_pixels, to_planes
from export.attention import OPSET, complete_attention


class StyleGraph(nn.Module):
    def __init__(self, model: Styler) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.model.encode_style(from_pixels(inputs[STYLE]))


class ContentGraph(nn.Module):
    """A local model blends its picture's own context with the one given, and returns the blend."""

    def __init__(self, model: Styler) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        code = dict(inputs)
        pixels = code.pop(CONTENT)
        if not self.model.config.context_size:
            return {PAINTED: to_pixels(self.model.stylize(from_pixels(pixels), code))}
        # A local model takes the mean colour out anyway. Measured from one of the picture's own,
        # the faint differences in fog survive BF16, whose steps near white are a whole grey level.
        planes = to_planes(pixels)
        # OpenVINO keeps FP32 from an output back to a product. Without one, that is every pixel.
        origin = planes[..., :1, :1] @ planes.new_ones(1, 1)
        content, origin = (planes - origin) * (1 / 255), origin * (1 / 255)
        own = self.model.encode_context(content)
        assert own is not None
        weight = code.pop(CONTEXT_WEIGHT)[..., None, None]
        context = own + weight * (code.pop(CONTEXT) - origin - own)
        painted = to_pixels(self.model.stylize(content, code, context))
        return {PAINTED: painted, CONTEXT_USED: context + origin}


def trace(model: Styler) -> dict[str, onnx.ModelProto]:
    """The FP32 graphs of a rewritten model, by role."""
    picture_axes = {0: "batch", 1: "height", 2: "width"}
    # Sizes that differ from each other and from 1, lest the tracer take them for constants.
    picture = torch.zeros(2, 150, 214, 3, dtype=torch.uint8)
    code = StyleGraph(model)({STYLE: picture[:, :90, :100]})
    tokens = {} if model.config.style_grid else {1: "tokens"}
    code_axes = {
        name: {0: "batch"} | (tokens if name.startswith(("keys", "values")) else {})
        for name in code
    }
    inputs, axes = {CONTENT: picture} | code, {CONTENT: picture_axes} | code_axes
    output_axes = {PAINTED: picture_axes}
    if size := model.config.context_size:
        inputs |= {CONTEXT: torch.zeros(2, 3, size, size), CONTEXT_WEIGHT: torch.zeros(2, 1)}
        axes |= {CONTEXT: {0: "batch"}, CONTEXT_WEIGHT: {0: "batch"}}
        output_axes[CONTEXT_USED] = {0: "batch"}
    graphs = {
        STYLE: export(StyleGraph(model), {STYLE: picture}, {STYLE: picture_axes}, code_axes),
        CONTENT: export(ContentGraph(model), inputs, axes, output_axes),
    }
    for graph in graphs.values():
        untie_biases(graph.graph)
        complete_attention(graph, model.config.heads, model.config.width // model.config.heads)
    return graphs


def untie_biases(graph: onnx.GraphProto) -> None:
    """OpenVINO fuses a bias, and the ReLU after it, only into a convolution that has it alone."""
    biases, seen = {weight.name: weight for weight in graph.initializer}, set()
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) == 3:
            if (name := node.input[2]) in seen:
                graph.initializer.append(biases[name])
                node.input[2] = graph.initializer[-1].name = f"{node.name}_bias"
            seen.add(name)


type Axes = dict[str, dict[int, str]]


def export(
    graph: nn.Module, inputs: dict[str, Tensor], axes: Axes, output_axes: Axes
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # Stack traces are slow to collect, and dropped below with the other notes.
    torch.fx.config.do_not_emit_stack_traces = True
    dynamic = {name: dict.fromkeys(named, Dim.DYNAMIC) for name, named in axes.items()}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph.eval(),
            (),
            kwargs={"inputs": inputs},
            dynamic_shapes={"inputs": dynamic},
            input_names=list(inputs),
            output_names=list(output_axes),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    # The tracer's notes hold file paths of the exporting machine.
    body = proto.graph
    values = (*body.value_info, *body.input, *body.output)
    parts: list[Any] = [proto, body, *body.node, *body.initializer, *values]
    for part in parts:
        del part.metadata_props[:]
    for value in (*proto.graph.input, *proto.graph.output):
        for axis, name in (axes | output_axes)[value.name].items():
            value.type.tensor_type.shape.dim[axis].dim_param = name
    for value in proto.graph.value_info:
        for dim in value.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    return proto

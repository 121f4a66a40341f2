"""INT8 as explicit Q/DQ nodes, placed by ONNX Runtime's quantizer."""

import copy
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime import quantization

from runtime.backends.base import Arrays

METHODS = {"minmax": "MinMax", "percentile": "Percentile", "entropy": "Entropy"}
OPERATORS = ["Conv", "ConvTranspose", "MatMul"]
QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
# A layer with less than this share of the arithmetic is not worth any error.
MIN_SHARE = 0.003


def heavy_layers(model: onnx.ModelProto, flops: Mapping[str, int]) -> list[list[str]]:
    """The layers worth rounding, grouped by operator and shape of weights: those time alike."""
    shapes = {weight.name: tuple(weight.dims) for weight in model.graph.initializer}
    least = MIN_SHARE * sum(flops.get(node.name, 0) for node in model.graph.node)
    groups: dict[object, list[str]] = {}
    for node in model.graph.node:
        if (
            node.op_type in OPERATORS
            and node.input[1] in shapes
            and flops.get(node.name, 0) > least
        ):
            groups.setdefault((node.op_type, shapes[node.input[1]]), []).append(node.name)
    return list(groups.values())


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[Arrays]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


class Quantized:
    """A graph calibrated once, from which any choice among `layers` can be taken."""

    def __init__(
        self, model: onnx.ModelProto, layers: list[str], samples: Iterable[Arrays], method: str
    ) -> None:
        self.original = model
        with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            onnx.save(model, source := Path(folder, "float.onnx"))
            calibrator = quantization.create_calibrator(
                source,
                OPERATORS,
                str(Path(folder, "probed.onnx")),
                quantization.CalibrationMethod[METHODS[method]],
                providers=["CPUExecutionProvider"],
                # With its default of 128 bins, the entropy method can only choose the full range.
                extra_options={"symmetric": True, "num_bins": 2048},
            )
            # One at a time, or the histogram methods would hold every sample's activations.
            for sample in samples:
                calibrator.collect_data(Samples([sample]))
            ranges = calibrator.compute_data()
        quantizer = quantization.QDQQuantizer(
            copy.deepcopy(model),
            per_channel=True,
            reduce_range=False,
            weight_qType=quantization.QuantType.QInt8,
            activation_qType=quantization.QuantType.QInt8,
            tensors_range=ranges,
            nodes_to_quantize=layers,
            nodes_to_exclude=[],
            op_types_to_quantize=OPERATORS,
            # TensorRT takes only symmetric scales, and no INT32 bias.
            extra_options={
                "ActivationSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": OPERATORS,
            },
        )
        self.graph = quantizer.quantize_model().graph

    def only(self, layers: Collection[str]) -> onnx.ModelProto:
        """The original graph, with the quantizer's scales and weights for `layers`."""
        model = copy.deepcopy(self.original)
        nodes = copy.deepcopy(list(model.graph.node))
        their_makers = {node.output[0]: node for node in self.graph.node}
        their_layers = {node.name: node for node in self.graph.node}
        for layer in [node for node in nodes if node.name in layers]:
            rounding, weight = (their_makers[name] for name in their_layers[layer.name].input[:2])
            round_input(nodes, layer, rounding.input[1:])
            layer.input[1] = weight.output[0]
            if weight not in nodes:
                nodes.insert(0, weight)
        weights = {
            weight.name: weight
            for graph in (self.graph, self.original.graph)
            for weight in graph.initializer
        }
        used = {name for node in nodes for name in node.input}
        del model.graph.node[:], model.graph.initializer[:]
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(weight for name, weight in weights.items() if name in used)
        describe_rounded(model.graph)
        return model


def round_input(nodes: list[onnx.NodeProto], layer: onnx.NodeProto, scale: Sequence[str]) -> None:
    """Put a Q and a DQ node in front of `layer`, and its padding, if any, between the two.

    OpenVINO rounds for free inside the layer that makes a tensor, but after a Pad it reorders the
    tensor twice, which costs all that INT8 saves. With both nodes before the Pad, version 2026.5
    gives wrong results.
    """

    def convert(operator: str, source: str) -> str:
        name = f"{source}_{operator}"
        ends = {output: index + 1 for index, node in enumerate(nodes) for output in node.output}
        if name not in ends:
            node = onnx.helper.make_node(operator, [source, *scale], [name], name)
            nodes.insert(ends.get(source, 0), node)
        return name

    source = layer.input[0]
    if pad := next((n for n in nodes if n.op_type == "Pad" and source in n.output), None):
        exact = pad.input[0]
        skips = [n for n in nodes if exact in n.input and n.op_type == "Add"]
        pad.input[0] = convert(QUANTIZE, exact)
        # Rounding is not free either while a skip connection needs the exact tensor.
        for skip in skips:
            skip.input[list(skip.input).index(exact)] = convert(DEQUANTIZE, pad.input[0])
    else:
        source = convert(QUANTIZE, source)
    layer.input[0] = convert(DEQUANTIZE, source)


def describe_rounded(graph: onnx.GraphProto) -> None:
    """Record the types of the new and the rounded tensors, which `export.half` goes by."""
    types = {}
    for node in graph.node:
        if node.op_type == QUANTIZE:
            types[node.output[0]] = onnx.TensorProto.INT8
        elif node.op_type == DEQUANTIZE:
            types[node.output[0]] = onnx.TensorProto.FLOAT
    padded = {n.output[0] for n in graph.node if n.op_type == "Pad" and n.input[0] in types}
    for value in graph.value_info:
        if value.name in padded:
            value.type.tensor_type.elem_type = onnx.TensorProto.INT8
    graph.value_info.extend(
        onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()
    )

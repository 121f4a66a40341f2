"""INT8 as explicit Q/DQ nodes, placed by ONNX Runtime's quantizer."""

import copy
import io
from collections.abc import Collection, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime import quantization

from runtime.backends.base import Arrays

METHODS = {"minmax": "MinMax", "percentile": "Percentile", "entropy": "Entropy"}
OPERATORS = ["Conv", "ConvTranspose", "MatMul"]


def weighted_layers(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those that run on the whole picture: the context's few pixels are not worth any error."""
    weights = {weight.name for weight in model.graph.initializer}
    sized = {
        value.name
        for value in model.graph.value_info
        if not all(dim.dim_value for dim in value.type.tensor_type.shape.dim[1:])
    }
    return [
        n
        for n in model.graph.node
        if n.op_type in OPERATORS and n.input[1] in weights and n.output[0] in sized
    ]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[Arrays]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


class Quantized:
    """A graph calibrated once, from which any choice of INT8 layers can be taken."""

    def __init__(self, model: onnx.ModelProto, samples: Iterable[Arrays], method: str) -> None:
        self.original, self.layers = model, weighted_layers(model)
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
            calibrator.collect_data(Samples(samples))
            ranges = calibrator.compute_data()
        quantizer = quantization.QDQQuantizer(
            copy.deepcopy(model),
            per_channel=True,
            reduce_range=False,
            weight_qType=quantization.QuantType.QInt8,
            activation_qType=quantization.QuantType.QInt8,
            tensors_range=ranges,
            nodes_to_quantize=[layer.name for layer in self.layers],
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
        """The original graph, with the quantizer's Q/DQ nodes in front of `layers`."""
        model = copy.deepcopy(self.original)
        quantized = {node.name: node for node in self.graph.node}
        makers = {
            n.output[0]: n
            for n in self.graph.node
            if n.op_type in ("QuantizeLinear", "DequantizeLinear")
        }
        nodes = []

        def bring(name: str) -> None:
            if maker := makers.pop(name, None):
                bring(maker.input[0])
                nodes.append(maker)
                kind = (
                    onnx.TensorProto.INT8
                    if maker.op_type == "QuantizeLinear"
                    else onnx.TensorProto.FLOAT
                )
                model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, kind, None))

        for node in copy.deepcopy(list(model.graph.node)):
            if node.name in layers:
                node.input[:2] = quantized[node.name].input[:2]
                bring(node.input[0])
                bring(node.input[1])
            nodes.append(node)
        weights = {
            weight.name: weight
            for graph in (self.graph, self.original.graph)
            for weight in graph.initializer
        }
        used = {name for node in nodes for name in node.input}
        del model.graph.node[:], model.graph.initializer[:]
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(weight for name, weight in weights.items() if name in used)
        return model

import runpy
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnxruntime as ort
import pytest
from google.protobuf import text_format
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig
from tritonclient.utils import triton_to_np_dtype

from core import shipped
from core.bundle import Bundle, Engines
from core.errors import StylepressError
from core.fidelity import compare
from export import triton
from tests.support.common import ROOT, call, copy_of_shipped_bundle


@pytest.fixture
def repository(tmp_path):
    call(triton.main, shipped.DEFAULT_BUNDLE, "-o", tmp_path / "repo")
    return tmp_path / "repo"


def config_of(model):
    return text_format.Parse((model / "config.pbtxt").read_text(), ModelConfig())


def session_of(model):
    return ort.InferenceSession(model / "1/model.onnx", providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("name", triton.MODELS.values())
def test_each_configuration_describes_its_graph(repository, name):
    config, session = config_of(repository / name), session_of(repository / name)
    assert config.name == name and config.max_batch_size > 1 and config.HasField("dynamic_batching")
    types = {"tensor(uint8)": "TYPE_UINT8", "tensor(float)": "TYPE_FP32"}
    for declared, real in (
        (config.input, session.get_inputs()),
        (config.output, session.get_outputs()),
    ):
        assert {
            port.name: (DataType.Name(port.data_type), [-1, *port.dims]) for port in declared
        } == {
            port.name: (
                types[port.type],
                [axis if isinstance(axis, int) else -1 for axis in port.shape],
            )
            for port in real
        }


class StandInServer(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Speaks Triton's protocol, and runs the repository as its configurations say."""

    def __init__(self, repository):
        self.repository = repository

    def ModelMetadata(self, request, context):
        ports = config_of(self.repository / request.name).input
        return service_pb2.ModelMetadataResponse(
            inputs=[{"name": port.name, "shape": [-1, *port.dims]} for port in ports]
        )

    def execute(self, name, tensors):
        config = config_of(self.repository / name)
        assert tensors.keys() == {port.name for port in config.input}
        if config.platform != "ensemble":
            names = [port.name for port in config.output]
            return dict(
                zip(names, session_of(self.repository / name).run(names, tensors), strict=True)
            )
        for step in config.ensemble_scheduling.step:
            outputs = self.execute(
                step.model_name, {inner: tensors[outer] for inner, outer in step.input_map.items()}
            )
            tensors |= {outer: outputs[inner] for inner, outer in step.output_map.items()}
        return {port.name: tensors[port.name] for port in config.output}

    def ModelInfer(self, request, context):
        tensors = {
            port.name: np.frombuffer(data, triton_to_np_dtype(port.datatype)).reshape(port.shape)
            for port, data in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        painted = self.execute(request.model_name, tensors)["painted"]
        return service_pb2.ModelInferResponse(
            outputs=[{"name": "painted", "datatype": "UINT8", "shape": painted.shape}],
            raw_output_contents=[painted.tobytes()],
        )


def test_the_example_client_paints_with_a_picture_and_with_a_code(
    repository, photo, stylizer, tmp_path
):
    server = grpc.server(ThreadPoolExecutor(1))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(StandInServer(repository), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        client = runpy.run_path(ROOT / "docs/examples/triton_client.py")["main"]
        for style in (photo, shipped.styles()["gold"]):
            client(address, str(photo), str(style), str(tmp_path / "out.png"))
            assert (
                compare(
                    np.asarray(Image.open(tmp_path / "out.png")),
                    np.asarray(stylizer.stylize(photo, style)),
                ).psnr
                > 40
            )
    finally:
        server.stop(0)


def test_engines_are_served_up_to_their_own_batch(tmp_path):
    bundle = Bundle.open(copy_of_shipped_bundle(tmp_path))
    with pytest.raises(StylepressError, match="has no TensorRT engines"):
        call(triton.main, bundle.folder, "-o", tmp_path / "repo", "--engines")
    bundle.manifest.engines = [
        Engines("tensorrt", "11", "T4", "75", "fp16", [1, 1], [8, 8], [9, 9], 3)
    ]
    for role in triton.MODELS:
        bundle.add(bundle.manifest.engines[0].file(role), role.encode())
    bundle.save()
    call(triton.main, bundle.folder, "-o", tmp_path / "repo", "--engines")
    config = config_of(tmp_path / "repo/paint_with_code")
    assert (config.platform, config.max_batch_size) == ("tensorrt_plan", 3)
    assert (tmp_path / "repo/paint_with_code/1/model.plan").read_bytes() == b"content"


def test_an_existing_repository_is_left_alone(repository):
    with pytest.raises(StylepressError, match="not empty"):
        call(triton.main, shipped.DEFAULT_BUNDLE, "-o", repository)

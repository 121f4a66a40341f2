"""The TensorRT backend's CUDA calls, on a real GPU."""

import numpy as np
import pytest

from runtime.backends.base import Unavailable

cuda = pytest.importorskip("runtime.backends.cuda")


@pytest.fixture
def stream():
    try:
        cuda.find_gpu(0)
    except Unavailable:
        pytest.skip("there is no NVIDIA GPU")
    stream = cuda.call("cudaStreamCreateWithFlags", cuda.cudart.cudaStreamNonBlocking)
    yield stream
    cuda.call("cudaStreamDestroy", stream)


def test_a_recorded_graph_works_on_each_new_upload(stream):
    frames = np.random.default_rng(0).integers(0, 256, (3, 90, 160, 3), np.uint8)
    source, target = (cuda.Buffer(frames[0].nbytes) for _ in range(2))

    def copy():
        kind = cuda.cudart.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        addresses = target.device.address, source.device.address
        cuda.call("cudaMemcpyAsync", *addresses, frames[0].nbytes, kind, int(stream))
        return True

    graph = cuda.Graph.record(stream, copy)
    for frame in frames:
        source.upload(frame, stream)
        cuda.call("cudaGraphLaunch", graph.executable, stream)
        found = target.download(frame.shape, frame.dtype, stream)
        cuda.call("cudaStreamSynchronize", stream)
        np.testing.assert_array_equal(found, frame)


def test_work_that_cannot_be_recorded_leaves_the_stream_usable(stream):
    def wait():
        cuda.cudart.cudaStreamSynchronize(stream)
        return True

    assert cuda.Graph.record(stream, wait) is None
    cuda.call("cudaStreamSynchronize", stream)


def test_running_out_of_memory_is_a_clear_error(stream):
    with pytest.raises(cuda.StylepressError, match="cudaErrorMemoryAllocation"):
        cuda.Memory(2**50)

"""The few CUDA runtime calls that the TensorRT backend needs."""

import ctypes
import weakref
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike, NDArray

from core.errors import StylepressError
from runtime.backends.base import Unavailable


def call(function: str, *arguments: Any) -> Any:
    """The bindings return a status, then the result if there is one."""
    status, *results = getattr(cudart, function)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise StylepressError(
            f"{function} failed with {status.name}; "
            "check the GPU and its free memory with nvidia-smi"
        )
    return results[0] if results else None


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    compute_capability: str


def find_gpu(index: int) -> Gpu:
    try:
        properties = call("cudaGetDeviceProperties", index)
    except (StylepressError, RuntimeError) as error:  # RuntimeError: no driver library.
        raise Unavailable(
            f"there is no usable NVIDIA GPU at cuda:{index}; check nvidia-smi, or use --device cpu"
        ) from error
    return Gpu(index, properties.name.decode(), f"{properties.major}{properties.minor}")


class Memory:
    """Device memory, or pinned host memory, freed with its owner."""

    def __init__(self, size: int, pinned: bool = False) -> None:
        self.size = max(size, 1)
        self.address = int(call("cudaMallocHost" if pinned else "cudaMalloc", self.size))
        weakref.finalize(self, cudart.cudaFreeHost if pinned else cudart.cudaFree, self.address)


class Buffer:
    """Device memory, with the pinned twin that asynchronous copies need."""

    def __init__(self, size: int) -> None:
        self.device, self.host = Memory(size), Memory(size, pinned=True)

    def view(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        memory = (ctypes.c_byte * self.host.size).from_address(self.host.address)
        return np.ndarray(shape, dtype, memoryview(memory))

    def upload(self, array: NDArray[Any], stream: Any) -> None:
        self.view(array.shape, array.dtype)[...] = array
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        call("cudaMemcpyAsync", self.device.address, self.host.address, array.nbytes, kind, stream)

    def download(self, shape: tuple[int, ...], dtype: DTypeLike, stream: Any) -> NDArray[Any]:
        """The view is valid once the stream has finished, and until the next download."""
        view = self.view(shape, dtype)
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        call("cudaMemcpyAsync", self.host.address, self.device.address, view.nbytes, kind, stream)
        return view


class Graph:
    """Work recorded from a stream, to replay with one launch."""

    def __init__(self, executable: Any) -> None:
        self.executable = executable
        weakref.finalize(self, cudart.cudaGraphExecDestroy, executable)

    @classmethod
    def record(cls, stream: Any, enqueue: Any) -> Self | None:
        """None if the work cannot be recorded, as is so for some engines."""
        # Thread-local, so that other threads may go on using CUDA.
        call(
            "cudaStreamBeginCapture",
            stream,
            cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal,
        )
        enqueued = enqueue()
        status, graph = cudart.cudaStreamEndCapture(stream)
        if status != cudart.cudaError_t.cudaSuccess:
            cudart.cudaGetLastError()
            return None
        try:
            return cls(call("cudaGraphInstantiate", graph, 0)) if enqueued else None
        finally:
            call("cudaGraphDestroy", graph)

"""TensorRT and TensorRT-RTX. Tested against a simulated GPU; not yet run on a real one."""

import importlib
import math
import weakref
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from core.bundle import Bundle, Engines
from core.errors import StylepressError
from runtime.backends import cuda
from runtime.backends.base import Arrays, Backend, Runner, Unavailable, is_same_constant

# In order of preference: NVIDIA does not list the T4 for TensorRT-RTX.
LIBRARIES = ("tensorrt", "tensorrt_rtx")
MAX_SHAPES = 8


def import_library(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


@cache
def logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given, so that one must live on."""
    return trt.Logger(trt.Logger.ERROR)


def matching_engines(bundle: Bundle, gpu: cuda.Gpu) -> tuple[Engines, ModuleType]:
    rebuild = f"python -m export.engine {bundle.folder}"
    if not bundle.manifest.engines:
        raise Unavailable(f"{bundle.folder} has no TensorRT engines; build them with {rebuild}")
    for engines in sorted(bundle.manifest.engines, key=lambda e: e.library != LIBRARIES[0]):
        trt = import_library(engines.library) if engines.library in LIBRARIES else None
        if trt and (trt.__version__, gpu.compute_capability) == (
            engines.version,
            engines.compute_capability,
        ):
            return engines, trt
    built = " and ".join(
        f"{e.library} {e.version} on SM{e.compute_capability}" for e in bundle.manifest.engines
    )
    here = ", ".join(
        f"{name} {trt.__version__}" for name in LIBRARIES if (trt := import_library(name))
    )
    raise Unavailable(
        f"the engines were built for {built}, but this is {here or 'no TensorRT'} on {gpu.name} "
        f"(SM{gpu.compute_capability}); rebuild them with {rebuild}"
    )


class TensorRt(Backend):
    def __init__(self, bundle: Bundle, gpu: int, precision: str | None) -> None:
        super().__init__(bundle)
        self.gpu = cuda.find_gpu(gpu)
        self.engines, self.trt = matching_engines(bundle, self.gpu)
        if precision not in (None, self.engines.precision):
            raise Unavailable(
                f"the engines are {self.engines.precision}; use another backend for {precision}"
            )
        self.name, self.precision = self.engines.library, self.engines.precision
        self.device = f"cuda:{gpu} ({self.gpu.name})"
        self.max_size, self.max_batch = self.engines.max_size, self.engines.max_batch
        self.rebuild = f"python -m export.engine {bundle.folder}"
        cuda.call("cudaSetDevice", gpu)
        self.stream = cuda.call("cudaStreamCreateWithFlags", cuda.cudart.cudaStreamNonBlocking)
        weakref.finalize(self, cuda.cudart.cudaStreamDestroy, self.stream)
        self.runtime = self.trt.Runtime(logger(self.trt))
        self.check(
            "use --backend onnxruntime, or rebuild with python -m export.engine on another "
            "TensorRT version"
        )

    def load(self, role: str) -> Runner:
        path = self.bundle.verified(self.engines.file(role))
        engine = self.runtime.deserialize_cuda_engine(path.read_bytes())
        if engine is None:
            raise StylepressError(
                f"TensorRT cannot load {path} here; rebuild it with {self.rebuild}"
            )
        return EngineRunner(self, engine, list(self.bundle.manifest.tensors[role]["outputs"]))


class Execution:
    """An execution context set to one shape. A CUDA graph captures its context's state too."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.scratch_size = context.update_device_memory_size_for_shapes()
        self.graph: cuda.Graph | None = None
        self.runs = 0

    def launch(self, stream: Any) -> None:
        def enqueue() -> bool:
            return bool(self.context.execute_async_v3(int(stream)))

        # The first run does set-up work that must not be recorded, and most shapes come only once.
        if self.runs == 1:
            self.graph = cuda.Graph.record(stream, enqueue)
        self.runs += 1
        if self.graph:
            cuda.call("cudaGraphLaunch", self.graph.executable, stream)
        elif not enqueue():
            raise StylepressError("TensorRT failed to run the engine; see its message above")


class EngineRunner:
    """All shapes share one set of buffers, which grows to the largest shape really seen."""

    def __init__(self, backend: TensorRt, engine: Any, outputs: list[str]) -> None:
        self.trt, self.stream, self.gpu = backend.trt, backend.stream, backend.gpu
        self.rebuild, self.engine = backend.rebuild, engine
        self.dtypes = {
            name: np.dtype(self.trt.nptype(engine.get_tensor_dtype(name))) for name in outputs
        }
        self.executions: dict[tuple[Any, ...], Execution] = {}
        self.buffers: dict[str, cuda.Buffer] = {}
        self.scratch = cuda.Memory(0)
        self.uploaded: Arrays = {}

    def __call__(self, inputs: Arrays) -> Arrays:
        # The current device is a setting of each thread.
        cuda.call("cudaSetDevice", self.gpu.index)
        shapes = tuple(sorted((name, array.shape) for name, array in inputs.items()))
        execution = self.executions.pop(shapes, None) or self.prepare(inputs)
        self.executions[shapes] = execution
        if len(self.executions) > MAX_SHAPES:
            del self.executions[next(iter(self.executions))]

        for name, array in inputs.items():
            if not is_same_constant(array, self.uploaded.get(name)):
                self.buffers[name].upload(array, self.stream)
                self.uploaded[name] = array
        execution.launch(self.stream)
        views = {
            name: self.buffers[name].download(
                tuple(execution.context.get_tensor_shape(name)), dtype, self.stream
            )
            for name, dtype in self.dtypes.items()
        }
        cuda.call("cudaStreamSynchronize", self.stream)
        return {name: view.copy() for name, view in views.items()}

    def prepare(self, inputs: Arrays) -> Execution:
        for name, array in inputs.items():
            low, _, high = map(tuple, self.engine.get_tensor_profile_shape(name, 0))
            if not all(a <= size <= b for a, size, b in zip(low, array.shape, high, strict=True)):
                raise StylepressError(
                    f"{name} of shape {array.shape} is outside the engine's profile, {low} to "
                    f"{high}; "
                    f"rebuild it with {self.rebuild} --max-size WxH --batch N"
                )
        context = self.engine.create_execution_context(
            self.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        if context is None or not all(
            context.set_input_shape(name, a.shape) for name, a in inputs.items()
        ):
            raise StylepressError("TensorRT cannot set up the engine; see its message above")
        execution = Execution(context)

        sizes = {name: array.nbytes for name, array in inputs.items()}
        for name, dtype in self.dtypes.items():
            sizes[name] = math.prod(context.get_tensor_shape(name)) * dtype.itemsize
        # Other shapes' contexts and graphs hold the old addresses, so growth discards them.
        if execution.scratch_size > self.scratch.size:
            self.executions.clear()
            self.scratch = cuda.Memory(execution.scratch_size)
        for name, size in sizes.items():
            if name not in self.buffers or size > self.buffers[name].device.size:
                self.executions.clear()
                self.uploaded.pop(name, None)
                self.buffers[name] = cuda.Buffer(size)
            context.set_tensor_address(name, self.buffers[name].device.address)
        context.set_device_memory(self.scratch.address, self.scratch.size)
        return execution

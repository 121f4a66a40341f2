"""A stand-in for CUDA and TensorRT that holds the backend to their documented rules.

Work on a stream happens only when it is waited for, freed memory cannot be touched, a recorded
graph keeps the addresses and shapes that it saw, and every call must fit the real bindings.
"""

import ctypes
import inspect
import re
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime as ort
import pytest

real_cudart = pytest.importorskip("cuda.bindings.runtime")
real_trt = pytest.importorskip("tensorrt_rtx")
OK = real_cudart.cudaError_t.cudaSuccess


class Cudart:
    def __init__(self):
        self.memory, self.queue, self.recording, self.calls = {}, [], None, []
        self.bytes_uploaded = 0

    def __getattr__(self, name):
        real = getattr(real_cudart, name)
        if not inspect.isroutine(real):
            return real

        def checked(*arguments):
            inspect.signature(real).bind(*arguments)
            self.calls.append(name)
            return OK, getattr(type(self), name.replace("cuda", "do_", 1), lambda *_: None)(
                self, *arguments
            )

        return checked

    def array(self, address, shape, dtype):
        return np.ndarray(shape, dtype, self.memory[address])

    def enqueue(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

    def do_GetDeviceProperties(self, index):
        return SimpleNamespace(name=b"Simulated T4", major=7, minor=5)

    def do_StreamCreateWithFlags(self, flags):
        return 7

    def do_Malloc(self, size):
        assert self.recording is None
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def do_Free(self, address):
        # Kept alive, or the address could be handed out again and hide a stale use.
        self.calls.append(self.memory.pop(address))

    do_MallocHost, do_FreeHost = do_Malloc, do_Free

    def do_MemcpyAsync(self, target, source, size, kind, stream):
        self.bytes_uploaded += size * (kind == real_cudart.cudaMemcpyKind.cudaMemcpyHostToDevice)
        self.enqueue(
            lambda: np.copyto(self.array(target, size, "u1"), self.array(source, size, "u1"))
        )

    def do_StreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()

    def do_StreamBeginCapture(self, stream, mode):
        self.recording = []

    def do_StreamEndCapture(self, stream):
        graph, self.recording = self.recording, None
        return graph

    def do_GraphInstantiate(self, graph, flags):
        return list(graph)

    def do_GraphLaunch(self, graph, stream):
        self.queue.extend(graph)


def like(real_class):
    """Each public method must exist in the real class, with an overload of as many arguments."""

    def decorate(cls):
        for name, method in vars(cls).items():
            if not name.startswith("_"):
                overloads = re.findall(
                    rf"{name}\((self.*?)\) ->", getattr(real_class, name).__doc__
                )
                assert method.__code__.co_argcount in [
                    overload.count(": ") - overload.count(": 0>") for overload in overloads
                ], name
        return cls

    return decorate


@like(real_trt.IExecutionContext)
class Context:
    def __init__(self, engine):
        self.engine, self.shapes, self.addresses = engine, {}, {}
        self.scratch, self.has_run = None, False

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return True

    def update_device_memory_size_for_shapes(self):
        assert len(self.shapes) == len(self.engine.inputs)
        return int(max(map(np.prod, self.shapes.values())))

    def get_tensor_shape(self, name):
        sizes = {
            a: size
            for port in self.engine.inputs
            for a, size in zip(port.shape, self.shapes[port.name], strict=True)
        }
        return real_trt.Dims(
            [
                sizes[axis] if isinstance(axis, str) else axis
                for axis in self.engine.ports[name].shape
            ]
        )

    def set_tensor_address(self, name, memory):
        self.addresses[name] = memory
        return True

    def set_device_memory(self, memory, size):
        assert size >= self.update_device_memory_size_for_shapes()
        self.scratch = memory

    def execute_async_v3(self, stream_handle):
        engine, cudart = self.engine, self.engine.cudart
        assert self.has_run or cudart.recording is None, "the first run cannot be recorded"
        self.has_run, scratch = True, self.scratch
        places = {
            name: (
                self.addresses[name],
                tuple(self.get_tensor_shape(name)),
                real_trt.nptype(engine.get_tensor_dtype(name)),
            )
            for name in engine.ports
        }

        def work():
            assert scratch in cudart.memory
            inputs = {port.name: cudart.array(*places[port.name]) for port in engine.inputs}
            for port, result in zip(
                engine.session.get_outputs(), engine.session.run(None, inputs), strict=True
            ):
                cudart.array(*places[port.name])[...] = 0 if engine.miscompiled else result

        cudart.enqueue(work)
        return True


@like(real_trt.ICudaEngine)
class Engine:
    def __init__(self, graph, profile, cudart, miscompiled):
        self.session = ort.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self.inputs, self.profile, self.cudart, self.miscompiled = (
            self.session.get_inputs(),
            profile,
            cudart,
            miscompiled,
        )
        self.ports = {port.name: port for port in self.inputs + self.session.get_outputs()}

    def get_tensor_dtype(self, name):
        return real_trt.uint8 if "uint8" in self.ports[name].type else real_trt.float32

    def get_tensor_profile_shape(self, name, profile_index):
        return [real_trt.Dims(shape) for shape in self.profile[name]]

    def create_execution_context(self, strategy):
        assert strategy == real_trt.ExecutionContextAllocationStrategy.USER_MANAGED
        return Context(self)


def simulated_tensorrt(cudart, plans):
    """`plans` maps a plan's bytes to its graph's path and its profile."""
    trt = ModuleType("tensorrt")
    trt.__version__, trt.miscompiled = "11.0.0", False
    for name in ("Logger", "nptype", "ExecutionContextAllocationStrategy"):
        setattr(trt, name, getattr(real_trt, name))

    @like(real_trt.Runtime)
    class Runtime:
        def __init__(self, logger):
            pass

        def deserialize_cuda_engine(self, plan):
            return Engine(*plans[plan], cudart, trt.miscompiled)

    trt.Runtime = Runtime
    return trt

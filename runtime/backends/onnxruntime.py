"""ONNX Runtime, on a CPU or on CUDA."""

from typing import Any

import onnxruntime as ort

from core.bundle import Bundle, graph_file
from core.errors import first_line
from runtime.backends.base import Arrays, Backend, Runner, Unavailable, is_same_constant

CUDA = "CUDAExecutionProvider"


class OnnxRuntime(Backend):
    name = "onnxruntime"

    def __init__(self, bundle: Bundle, gpu: int | None, precision: str | None) -> None:
        super().__init__(bundle)
        if precision == "bf16":
            raise Unavailable("onnxruntime has no bf16 mode; use fp32 or fp16")
        self.gpu = gpu
        self.device = "cpu" if gpu is None else f"cuda:{gpu}"
        self.precision = precision or ("fp32" if gpu is None else "fp16")
        if gpu is None:
            self.caveat = " weights, mostly fp32 arithmetic" if precision == "fp16" else ""
            return
        if CUDA not in ort.get_available_providers():
            raise Unavailable(
                "this onnxruntime has no CUDA support; install the 'gpu' extra in place of 'cpu'"
            )
        ort.preload_dlls()
        self.check("use --precision fp32 or another backend")

    def load(self, role: str) -> Runner:
        options = ort.SessionOptions()
        options.log_severity_level = 3
        # A plan of memory for every size ever seen would grow without bound.
        options.enable_mem_pattern = False
        # With hidden layers at full size (StyTr2), the arena's slack reaches 1.5 GB at 1024².
        options.enable_cpu_mem_arena = not self.bundle.manifest.config["image_decoder"][-1]
        # TF32 would make the FP32 graph less exact than it says.
        cuda = (CUDA, {"device_id": self.gpu, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0})
        providers: list[Any] = ["CPUExecutionProvider" if self.gpu is None else cuda]
        graph = self.bundle.verified(graph_file(role, self.precision))
        try:
            session = ort.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:  # Its errors share no base class.
            raise Unavailable(
                f"onnxruntime cannot start on {self.device} ({first_line(error)}); "
                "use another backend"
            ) from error
        # With CUDA's libraries missing, it carries on on the CPU after a warning.
        if self.gpu is not None and CUDA not in session.get_providers():
            raise Unavailable(
                "onnxruntime cannot load CUDA; check nvidia-smi and reinstall the 'gpu' extra"
            )
        return BoundSession(session, "cpu" if self.gpu is None else "cuda", self.gpu or 0)


class BoundSession:
    """Runs through IO binding, so that a read-only input (the style code) is uploaded once."""

    def __init__(self, session: ort.InferenceSession, device: str, index: int) -> None:
        self.session, self.device, self.index = session, device, index
        self.outputs = [output.name for output in session.get_outputs()]
        self.uploaded: dict[str, tuple[Any, ort.OrtValue]] = {}

    def __call__(self, inputs: Arrays) -> Arrays:
        binding = self.session.io_binding()
        for name, array in inputs.items():
            if not is_same_constant(array, self.uploaded.get(name, (None,))[0]):
                self.uploaded[name] = (
                    array,
                    ort.OrtValue.ortvalue_from_numpy(array, self.device, self.index),
                )
            binding.bind_ortvalue_input(name, self.uploaded[name][1])
        for name in self.outputs:
            binding.bind_output(name, self.device, self.index)
        self.session.run_with_iobinding(binding)
        return dict(zip(self.outputs, binding.copy_outputs_to_cpu(), strict=True))

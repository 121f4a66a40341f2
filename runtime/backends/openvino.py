"""OpenVINO on a CPU."""

from pathlib import Path

import numpy as np
import openvino as ov

from core import shipped
from core.bundle import Bundle, graph_file
from runtime import cache
from runtime.backends.base import Arrays, Backend, Runner, Unavailable


def has_bf16(core: ov.Core) -> bool:
    return "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVino(Backend):
    name, device = "openvino", "cpu"

    def __init__(self, bundle: Bundle, gpu: None, precision: str | None) -> None:
        super().__init__(bundle)
        self.core = ov.Core()
        if precision == "bf16" and not has_bf16(self.core):
            raise Unavailable("this CPU has no BF16 instructions; use fp32")
        self.precision = precision or (
            "bf16" if has_bf16(self.core) and bundle.manifest.bf16_passes_parity else "fp32"
        )
        self.caveat = " weights, fp32 arithmetic" if precision == "fp16" else ""
        self.options = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            # Pinned threads would fight the codecs' threads, and other processes, for their cores.
            "ENABLE_CPU_PINNING": False,
        }

    def graph(self, role: str) -> Path:
        return self.bundle.verified(
            graph_file(role, "fp16" if self.precision == "fp16" else "fp32")
        )

    def compile(self, role: str, **more_options: object) -> ov.CompiledModel:
        model = self.core.read_model(self.graph(role))
        # A CPU gains nothing from batches, and better layouts are chosen without them.
        model.reshape(
            {port: ov.PartialShape([1, *list(port.partial_shape)[1:]]) for port in model.inputs}
        )
        return self.core.compile_model(model, "CPU", self.options | more_options)

    def compile_once(self, role: str) -> ov.CompiledModel:
        """OpenVINO's own cache would read and reshape the graph before it looked."""
        cpu = [
            self.core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        graph_hash = self.bundle.manifest.files[self.graph(role).name]
        key = repr((graph_hash, self.options, ov.get_version(), cpu))
        if stored := cache.recall(key):
            return self.core.import_model(stored, "CPU", self.options)
        compiled = self.compile(role)
        cache.keep(key, compiled.export_model().getvalue())
        return compiled

    def load(self, role: str) -> Runner:
        # Copies of users' own weights, and of calibration's trials, must not pile up unseen.
        is_shipped = self.bundle.folder.parent == shipped.ASSETS
        request = (self.compile_once if is_shipped else self.compile)(role).create_infer_request()
        names = list(self.bundle.manifest.tensors[role]["outputs"])

        def run_one(inputs: Arrays) -> Arrays:
            outputs = request.infer(inputs, share_inputs=True)
            return {name: outputs[name] for name in names}

        def run(inputs: Arrays) -> Arrays:
            if (batch := len(inputs[role])) == 1:
                return run_one(inputs)
            rows = [
                run_one({name: a[i : i + 1] for name, a in inputs.items()}) for i in range(batch)
            ]
            return {name: np.concatenate([row[name] for row in rows]) for name in names}

        return run

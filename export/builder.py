"""Compiling a graph into a plan, with TensorRT or TensorRT-RTX."""

import json
from pathlib import Path
from types import ModuleType
from typing import Any

from tqdm import tqdm

from core.bundle import CONTENT, PATCH, Engines, Manifest
from core.errors import StylepressError
from core.files import write_atomically
from runtime.backends.tensorrt import logger

type Profile = dict[str, list[list[int]]]


def profile(manifest: Manifest, engines: Engines, role: str) -> Profile:
    """The smallest, best and largest shape of each input."""
    side = manifest.max_style_side
    style_sizes = ([1, 1], [side, side], [side, side])
    sizes = (
        (engines.min_size, engines.best_size, engines.max_size) if role == CONTENT else style_sizes
    )
    most_tokens = (side // PATCH) ** 2
    corners = [
        {"batch": batch, "width": width, "height": height, "tokens": tokens}
        for batch, (width, height), tokens in zip(
            (1, 1, engines.max_batch), sizes, (1, most_tokens, most_tokens), strict=True
        )
    ]
    return {
        name: [
            [corner[axis] if isinstance(axis, str) else axis for axis in shape]
            for corner in corners
        ]
        for name, shape in manifest.tensors[role]["inputs"].items()
    }


def progress_monitor(trt: ModuleType, bar: tqdm[Any]) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[name-defined]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            bar.total = (bar.total or 0) + num_steps
            bar.set_postfix_str(phase_name, refresh=False)

        def step_complete(self, phase_name: str, step: int) -> bool:
            bar.update()
            return True

        def phase_finish(self, phase_name: str) -> None:
            bar.refresh()

    return Monitor()


def build_plan(
    trt: ModuleType, graph: Path, shapes: Profile, offline: bool, timing_cache: Path
) -> bytes:
    """Precision comes from the graph alone, which is the only way in TensorRT 11.

    `offline` compiles for SM75 with no GPU, which only TensorRT-RTX can do.
    """
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse_from_file(str(graph)):
        raise StylepressError(
            f"{trt.__name__} {trt.__version__} cannot parse {graph} "
            f"({parser.get_error(0).desc()}); "
            "use TensorRT 11.1 or later"
        )
    config = builder.create_builder_config()
    # Keeps the layers' names and types, from which `describe` tells what fused.
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    optimisation = builder.create_optimization_profile()
    for name, corners in shapes.items():
        optimisation.set_shape(name, *corners)
    config.add_optimization_profile(optimisation)
    if offline:
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    # TensorRT-RTX times no kernels while it builds.
    timed = trt.__name__ == "tensorrt"
    if timed:
        cache = config.create_timing_cache(
            timing_cache.read_bytes() if timing_cache.exists() else b""
        )
        if cache is None or not config.set_timing_cache(cache, ignore_mismatch=False):
            cache = config.create_timing_cache(b"")  # The file is from another GPU or version.
            config.set_timing_cache(cache, ignore_mismatch=False)

    with tqdm(desc=graph.name, total=0, leave=False, disable=None) as bar:
        config.progress_monitor = monitor = progress_monitor(trt, bar)
        plan = builder.build_serialized_network(network, config)
        del monitor
    if plan is None:
        raise StylepressError(
            f"{trt.__name__} cannot build {graph}; see its message above, or lower --max-size"
        )
    if timed:
        write_atomically(timing_cache, bytes(config.get_timing_cache().serialize()))
    return bytes(plan)


def describe(trt: ModuleType, plan: Path) -> str:
    """Whether attention fused, and the engine's memory. Needs a GPU."""
    runtime = trt.Runtime(logger(trt))
    engine = runtime.deserialize_cuda_engine(plan.read_bytes())
    layers = json.loads(
        engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
    )
    # A fused kernel has "_mha" in its name (NVIDIA/TensorRT issue 3243).
    fused = sum("_mha" in json.dumps(layer).lower() for layer in layers["Layers"])
    attention = f"{fused} fused attention kernels" if fused else "attention did NOT fuse"
    return (
        f"{attention}; {plan.stat().st_size / 2**20:.0f} MiB of plan, "
        f"and up to {engine.device_memory_size_v2 / 2**20:.0f} MiB of scratch at the largest shape"
    )

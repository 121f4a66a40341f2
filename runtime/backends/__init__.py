"""Choosing and opening a backend."""

import ctypes
import importlib
import re
import sys
import warnings
from pathlib import Path

from core.bundle import Bundle
from core.errors import StylepressError, first_line
from runtime.backends.base import Backend, Unavailable

BACKENDS = {"tensorrt": "TensorRt", "onnxruntime": "OnnxRuntime", "openvino": "OpenVino"}
PRECISIONS = ("fp32", "fp16", "bf16")
# Backend and whether it is on a GPU.
FASTEST_FIRST = (
    ("tensorrt", True),
    ("onnxruntime", True),
    ("openvino", False),
    ("onnxruntime", False),
)


def open_backend(
    bundle: Bundle, name: str = "auto", device: str | None = None, precision: str | None = None
) -> Backend:
    """The fastest backend that fits what was asked for and works."""
    if name not in ("auto", *BACKENDS):
        raise StylepressError(f"there is no backend {name!r}; use auto, {', '.join(BACKENDS)}")
    if precision not in (None, *PRECISIONS):
        raise StylepressError(f"there is no precision {precision!r}; use {', '.join(PRECISIONS)}")
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d{1,3})?", device):
        raise StylepressError(f"there is no device {device!r}; use cpu, cuda or cuda:N")
    gpu = int((device or "").partition(":")[2] or 0)
    candidates = [
        (candidate, on_gpu)
        for candidate, on_gpu in FASTEST_FIRST
        if name in ("auto", candidate) and (device is None or on_gpu == (device != "cpu"))
    ]
    if not candidates:
        raise Unavailable(f"{name} does not run on {device}; change --backend or --device")
    failures: list[StylepressError] = []
    for candidate, on_gpu in candidates:
        if on_gpu and len(candidates) > 1 and device is None and not has_nvidia_driver():
            continue
        try:
            backend = construct(candidate, bundle, gpu if on_gpu else None, precision)
        except StylepressError as error:
            failures.append(error)
            continue
        # Engines that someone took the trouble to build are not passed over in silence.
        if (
            failures
            and candidates[0][0] == "tensorrt"
            and bundle.manifest.engines
            and has_nvidia_driver()
        ):
            warnings.warn(f"TensorRT is not used: {failures[0]}", stacklevel=3)
        return backend
    raise failures[0]


def runner_for(
    path: Path, name: str, device: str | None, precision: str | None
) -> tuple[str, str | None, str | None]:
    """Naming a file in a bundle asks for that file: an engine's backend, or a graph's precision."""
    if path.is_dir():
        return name, device, precision
    if path.suffix == ".engine":
        if name not in ("auto", "tensorrt"):
            raise StylepressError(f"{name} cannot run {path}; name the bundle's folder instead")
        return "tensorrt", device, precision
    stored = path.suffixes[0][1:]
    if precision not in (None, stored) and (stored, precision) != ("fp32", "bf16"):
        raise StylepressError(f"{path} is not in {precision}; name the bundle's folder instead")
    return name, device, precision or stored


def has_nvidia_driver() -> bool:
    """Far quicker than importing the GPU libraries to find out."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def construct(name: str, bundle: Bundle, gpu: int | None, precision: str | None) -> Backend:
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        extra = "cpu" if gpu is None else "gpu"
        raise Unavailable(
            f"the {name} backend is not installed ({first_line(error)}); "
            f"run pip install '.[{extra}]' in the checkout"
        ) from error
    backend: Backend = getattr(module, BACKENDS[name])(bundle, gpu, precision)
    return backend

"""What one would do without Stylepress, for the benchmark: eager PyTorch, and a plain export.

A bundle holds no checkpoint, so these have its architecture with fresh weights, which take as long.
"""

import torch
from torch import Tensor

from core.bundle import Bundle
from core.models import Styler, build
from core.models.checkpoint import config_from
from core.models.pixels import from_pixels
from core.patterns import patterns
from runtime.timing import STYLE_SIZE, Prepared, Task


def model_and_pictures(task: Task) -> tuple[Styler, tuple[Tensor, ...]]:
    model = (
        build(config_from(Bundle.open(task["engine"]).manifest.config)).eval().requires_grad_(False)
    )
    return model, tuple(
        from_pixels(torch.from_numpy(patterns(1, *size))) for size in (task["size"], STYLE_SIZE)
    )


def eager(task: Task) -> Prepared:
    model, pictures = model_and_pictures(task)
    on_gpu = task["device"] != "cpu" and torch.cuda.is_available()
    device = torch.device(task["device"] or "cuda" if on_gpu else "cpu")
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    forward = torch.compile(model) if task["compiled"] else model
    fastest = "fp16" if on_gpu else "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    precision = "fp32" if task["precision"] == "fp32" else fastest
    half = torch.float16 if on_gpu else torch.bfloat16

    @torch.inference_mode()
    def call() -> Tensor:
        with torch.autocast(device.type, half, enabled=precision != "fp32"):
            return forward(*(picture.to(device) for picture in pictures)).cpu()

    return f"pytorch on {device} in {precision}", call


def export_plainly(task: Task) -> Prepared:
    """At fixed sizes, with both pictures in one graph. Timing it is another process's job."""
    model, pictures = model_and_pictures(task)
    torch.onnx.export(model, pictures, task["graph"], verbose=False)
    return "", lambda: None

"""What BF16 would do to a model's pictures, for exporting on a CPU that lacks it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from core.bundle import CONTENT, CONTEXT, CONTEXT_WEIGHT, PAINTED, STYLE
from core.images import Pixels
from core.models import Styler
from export.graphs import ContentGraph, StyleGraph

# OpenVINO fuses the light work into these, and sums in FP32 inside them.
LAYERS = {
    F.conv2d, F.conv_transpose2d, F.linear, F.layer_norm, F.scaled_dot_product_attention,
    Tensor.matmul,
}  # fmt: skip


def rounded(tensor: Tensor) -> Tensor:
    return tensor.bfloat16().float()


class RoundingLayers(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func not in LAYERS:
            return func(*args, **kwargs or {})
        return rounded(func(*tree_map_only(Tensor, rounded, args), **kwargs or {}))


@torch.inference_mode()
def paint_in_simulated_bf16(rewritten: Styler, content: Pixels, style: Pixels) -> Pixels:
    inputs = {CONTENT: torch.from_numpy(content)}
    if rewritten.config.context_size:
        inputs |= {CONTEXT: torch.zeros(()), CONTEXT_WEIGHT: torch.zeros(1, 1)}
    with RoundingLayers():
        code = StyleGraph(rewritten)({STYLE: torch.from_numpy(style)})
        painted: Pixels = ContentGraph(rewritten)(inputs | code)[PAINTED].numpy()
    return painted

"""Exact rewrites of a trained model, for inference."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.models import Styler
from core.models.convolutions import UpsamplingConv, convolve_phases
from core.models.modulation import Modulate
from core.models.transformer import MultiHead
from export.attention import DOMAIN, OPERATOR


class FoldedUpsampling(nn.Module):
    """Nearest 2× and a reflect-padded 3×3 convolution as one 4×4 transposed convolution.

    Upsampling repeats each pixel, so neighbouring taps often read the same value and can be added
    beforehand: 4 multiplies for each output pixel in place of 9.
    """

    def __init__(self, upsampling: UpsamplingConv) -> None:
        super().__init__()
        conv = upsampling.conv
        taps = conv.weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
        self.weight = nn.Parameter((taps @ conv.weight @ taps.T).transpose(0, 1).contiguous())
        self.bias = conv.bias

    def forward(self, grid: Tensor) -> Tensor:
        padded = F.pad(grid, (1, 1, 1, 1), mode="replicate")
        return F.conv_transpose2d(padded, self.weight, self.bias, stride=2, padding=3)


class ShuffledUpsampling(nn.Module):
    """The same fold for very few outputs, with its weights worked out beforehand."""

    def __init__(self, upsampling: UpsamplingConv) -> None:
        super().__init__()
        self.weight, self.bias = map(nn.Parameter, upsampling.by_phase())

    def forward(self, grid: Tensor) -> Tensor:
        return convolve_phases(grid, self.weight, self.bias)


class ChannelsLastModulate(Modulate):
    """Passes gain and bias through a convolution that changes nothing.

    OpenVINO gives an elementwise node the layout of most of its inputs. Coming from convolutions,
    all three are channels-last, which spares reordering the whole grid twice.
    """

    def forward(self, grid: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        channels = grid.shape[1]
        ones = grid.new_ones(channels, 1, 1, 1)
        return super().forward(grid, *(F.conv2d(x, ones, groups=channels) for x in (gain, bias)))


class AttentionNode(MultiHead):
    """Exports as a single node; `export.attention` gives it a body."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return super().forward(queries, keys, values)
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{OPERATOR}",
            (queries, keys, values),
            {"num_heads": self.heads},
            dtype=queries.dtype,
            shape=queries.shape,
            version=1,
        )


def rewrite(model: Styler) -> Styler:
    model = copy.deepcopy(model).eval()
    for name, module in list(model.named_modules()):
        if isinstance(module, UpsamplingConv):
            fold = ShuffledUpsampling if module.is_narrow else FoldedUpsampling
            model.set_submodule(name, fold(module))
        elif isinstance(module, Modulate):
            model.set_submodule(name, ChannelsLastModulate())
        elif isinstance(module, MultiHead):
            model.set_submodule(name, AttentionNode(module.heads))
    return model.requires_grad_(False)

"""Exact rewrites of a trained model, for inference."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.models import Styler
from core.models.convolutions import UpsamplingConv
from core.models.modulation import Modulate
from core.models.transformer import MultiHead
from export.attention import DOMAIN, OPERATOR


class FoldedUpsampling(nn.Module):
    """Nearest 2× and a reflect-padded 3×3 convolution as one 4×4 transposed convolution.

    Upsampling repeats each pixel, so neighbouring taps often read the same value and can be added
    beforehand: 4 multiplies for each output pixel in place of 9.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        taps = conv.weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
        self.weight = nn.Parameter((taps @ conv.weight @ taps.T).transpose(0, 1).contiguous())
        self.bias = conv.bias

    def forward(self, grid: Tensor) -> Tensor:
        padded = F.pad(grid, (1, 1, 1, 1), mode="replicate")
        return F.conv_transpose2d(padded, self.weight, self.bias, stride=2, padding=3)


class ShuffledUpsampling(nn.Module):
    """The same fold for very few outputs, where a transposed convolution leaves vector lanes idle.

    One convolution at the small size gives all four phases, and a pixel shuffle interleaves them.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        taps = conv.weight.new_tensor(
            [[[1, 0, 0], [0, 1, 1], [0, 0, 0]], [[0, 0, 0], [1, 1, 0], [0, 0, 1]]]
        )
        weight = torch.einsum("pyk,oikl,qxl->opqiyx", taps, conv.weight, taps)
        self.weight = nn.Parameter(weight.flatten(0, 2).contiguous())
        self.bias = nn.Parameter(conv.get_parameter("bias").repeat_interleave(4))

    def forward(self, grid: Tensor) -> Tensor:
        padded = F.pad(grid, (1, 1, 1, 1), mode="replicate")
        return F.pixel_shuffle(F.conv2d(padded, self.weight, self.bias), 2)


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
            fold = ShuffledUpsampling if module.conv.out_channels < 8 else FoldedUpsampling
            model.set_submodule(name, fold(module.conv))
        elif isinstance(module, Modulate):
            model.set_submodule(name, ChannelsLastModulate())
        elif isinstance(module, MultiHead):
            model.set_submodule(name, AttentionNode(module.heads))
    return model.requires_grad_(False)

"""From pixels to a token grid, and back."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.bundle import PATCH
from core.models.config import ModelConfig
from core.models.constants import constant
from core.models.modulation import Modulate, Moments


def reflected_conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    """Zero padding would leave a band along the picture's edges."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, padding_mode="reflect")
    nn.init.kaiming_normal_(conv.weight, a=0.5)
    return conv


class PatchEmbedding(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.project = nn.Conv2d(3, config.width, PATCH, PATCH)

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.project(image)]


class Stem(nn.Module):
    """Overlapping convolutions, whose tokens change less under a small shift than patches do."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        half, quarter = config.stem
        self.to_half = reflected_conv(3, half, 4, 2)
        self.to_quarter = reflected_conv(half, quarter, 4, 2)
        self.refine = reflected_conv(quarter, quarter)
        self.to_tokens = reflected_conv(quarter, config.width, 4, 2)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Grids at 1/2, 1/4 and 1/8 size."""
        half = F.relu(self.to_half(image))
        quarter = F.relu(self.refine(F.relu(self.to_quarter(half))))
        return [half, quarter, self.to_tokens(quarter)]


class UpsamplingConv(nn.Module):
    """Nearest-neighbour 2×, then a convolution. Export folds the two into one."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = reflected_conv(inputs, outputs)
        # So few outputs leave most vector lanes idle, unless all four phases are made at once.
        self.is_narrow = outputs < 8

    def forward(self, grid: Tensor) -> Tensor:
        # In eval mode it stays as written, to be what the exported folds are checked against.
        if self.training and self.is_narrow:
            return convolve_phases(grid, *self.by_phase())
        return self.conv(F.interpolate(grid, scale_factor=2))

    def by_phase(self) -> tuple[Tensor, Tensor]:
        """The weights and bias that make each of the 2×2 pixels under one of the small grid's."""
        taps = constant(
            (((1, 0, 0), (0, 1, 1), (0, 0, 0)), ((0, 0, 0), (1, 1, 0), (0, 0, 1))), self.conv.weight
        )
        weight = torch.einsum("pyk,oikl,qxl->opqiyx", taps, self.conv.weight, taps)
        return weight.flatten(0, 2).contiguous(), self.conv.get_parameter("bias").repeat_interleave(
            4
        )


def convolve_phases(grid: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.pixel_shuffle(F.conv2d(F.pad(grid, (1, 1, 1, 1), mode="replicate"), weight, bias), 2)


class ImageDecoder(nn.Module):
    """Convolutions and upsampling. With `adain`, TG-GAN's generator: residual and normalised."""

    def __init__(self, config: ModelConfig, adain: bool = False) -> None:
        super().__init__()
        self.adain, self.min_deviation = adain, config.min_deviation
        self.moments = Moments()
        self.modulate = Modulate()
        *stages, last = config.image_decoder
        self.convs = nn.ModuleList()
        self.channels: list[int] = []
        self.upsamples: list[bool] = []
        inputs = config.width
        for level, stage in enumerate([*stages, (*last, 3)]):
            for index, outputs in enumerate(stage):
                upsample = level > 0 and index == 0
                self.convs.append((UpsamplingConv if upsample else reflected_conv)(inputs, outputs))
                self.channels.append(outputs)
                self.upsamples.append(upsample)
                inputs = outputs

    @property
    def modulation_size(self) -> int:
        return 2 * sum(self.channels[:-1])

    def forward(self, pyramids: Sequence[Sequence[Tensor]], modulation: Tensor | None) -> Tensor:
        """Decode the first of `pyramids`: grids from fine to coarse, the token grid last.

        A second pyramid, the context's, is decoded alongside to give AdaIN its statistics.
        `modulation` [B, modulation_size] holds each layer's gains, then its biases.
        """
        skips = [list(pyramid) for pyramid in pyramids]
        grids = [pyramid.pop() for pyramid in skips]
        *hidden, to_rgb = self.convs
        start = 0
        for conv, channels, upsample in zip(hidden, self.channels, self.upsamples, strict=False):
            inputs, grids = grids, [conv(grid) for grid in grids]
            if upsample and skips[0]:
                grids = [grid + skip.pop() for grid, skip in zip(grids, skips, strict=True)]
            if modulation is not None:
                middle, end = start + channels, start + 2 * channels
                gain = 1 + modulation[:, start:middle, None, None]
                bias = modulation[:, middle:end, None, None]
                start = end
                if self.adain:
                    mean, deviation = self.moments([grids[-1]])[..., None, None].chunk(2, 1)
                    # Plus 1, for never a gain above the style's: layer upon layer, it would grow.
                    gain = gain / (deviation.clamp(min=self.min_deviation) + 1)
                    bias = bias - mean * gain
                grids = [self.modulate(grid, gain, bias) for grid in grids]
            grids = [F.relu(grid) for grid in grids]
            if self.adain and not upsample and inputs[0].shape[1] == channels:
                grids = [grid + residual for grid, residual in zip(grids, inputs, strict=True)]
        return to_rgb(grids[0])

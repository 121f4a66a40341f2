"""Gains and biases for the image decoder, from the style's statistics."""

import torch
from torch import Tensor, nn

from core.models.config import ModelConfig


class Moments(nn.Module):
    """The mean and deviation of every channel of some grids, as one vector a picture."""

    def forward(self, grids: list[Tensor]) -> Tensor:
        moments = []
        for grid in grids:
            mean = grid.mean((2, 3), keepdim=True)
            variance = (grid - mean).square().mean((2, 3))
            moments += [mean.flatten(1), (variance + 1e-4).sqrt()]
        return torch.cat(moments, 1)


class Modulate(nn.Module):
    """Scales and shifts each channel. A module so that export can swap it."""

    def forward(self, grid: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return grid * gain + bias


class Modulator(nn.Module):
    def __init__(self, config: ModelConfig, outputs: int) -> None:
        super().__init__()
        self.moments = Moments()
        hidden = 2 * config.width
        self.mix = nn.Sequential(
            nn.Linear(2 * (sum(config.stem) + config.width) + 12, hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
        )
        self.project = nn.Linear(hidden, outputs)
        nn.init.zeros_(self.project.weight)

    def forward(self, grids: list[Tensor], palette: Tensor) -> Tensor:
        return self.project(self.mix(torch.cat([self.moments(grids), 4 * palette.flatten(1)], 1)))

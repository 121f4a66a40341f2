"""Positional encodings. Each maps a token grid [B, C, H, W] to positions that broadcast to it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.bundle import PATCH
from core.models.config import ModelConfig
from core.models.grids import average_to


class Pyramidal(nn.Module):
    """PPE: a small CNN on each level of a pooled pyramid, fused by attention or concatenation."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.position_width
        # A window spans four cells of its level.
        self.cells = [window // (4 * PATCH) for window in config.windows]
        self.reduce = nn.Conv2d(config.width, width, 1)
        self.scales = nn.ModuleList(
            nn.Conv2d(width, width, 2 * level + 1, padding=level, padding_mode="replicate")
            for level in range(len(self.cells))
        )
        by_attention = config.position == "ppe-attention"
        self.score = nn.Conv2d(width, 1, 1, bias=False) if by_attention else None
        self.project = nn.Conv2d(width * (1 if by_attention else len(self.cells)), config.width, 1)

    def forward(self, grid: Tensor) -> Tensor:
        reduced = self.reduce(grid)
        levels = []
        for cell, scale in zip(self.cells, self.scales, strict=True):
            level = F.relu(scale(F.avg_pool2d(reduced, cell) if cell > 1 else reduced))
            # Bilinear, since nearest-neighbour cells show as blocks in skies.
            levels.append(
                F.interpolate(level, scale_factor=cell, mode="bilinear") if cell > 1 else level
            )
        if self.score is None:
            return self.project(torch.cat(levels, 1))
        weights = torch.cat([self.score(level) for level in levels], 1).softmax(1)
        return self.project(sum(level * weights[:, i : i + 1] for i, level in enumerate(levels)))


class ContentAware(nn.Module):
    """CAPE, from StyTr2."""

    CELLS = 18

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.project = nn.Conv2d(config.width, config.width, 1)

    def forward(self, grid: Tensor) -> Tensor:
        pooled = self.project(average_to(grid, self.CELLS))
        return F.interpolate(pooled, size=grid.shape[2:], mode="bilinear")


class Sinusoidal(nn.Module):
    """Half of the channels encode the row and half the column."""

    def forward(self, grid: Tensor) -> Tensor:
        _, channels, height, width = grid.shape
        bands = channels // 4
        frequencies = 10_000 ** (-torch.arange(bands, device=grid.device)[:, None] / bands)

        def waves(size: int) -> Tensor:
            angles = frequencies * torch.arange(size, device=grid.device)
            return torch.cat([angles.sin(), angles.cos()]).to(grid.dtype)

        rows = waves(height)[:, :, None].expand(-1, -1, width)
        columns = waves(width)[:, None].expand(-1, height, -1)
        return torch.cat([rows, columns])[None]


def positional_encoding(config: ModelConfig) -> nn.Module | None:
    match config.position:
        case "ppe-attention" | "ppe-concat":
            return Pyramidal(config)
        case "cape":
            return ContentAware(config)
        case "sinusoidal":
            return Sinusoidal()
        case "none":
            return None

"""Operations on NCHW grids, written so that their sizes stay dynamic in an exported graph."""

import torch
from torch import Tensor
from torch.nn import functional as F

from core.bundle import PATCH


def to_tokens(grid: Tensor) -> Tensor:
    """[B, C, H, W] to [B, H·W, C]."""
    return grid.permute(0, 2, 3, 1).flatten(1, 2)


def to_grid(tokens: Tensor, like: Tensor) -> Tensor:
    """[B, H·W, C] to [B, C, H, W], with the height and width of `like`."""
    return tokens.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    """Repeat the right and bottom edges, to two patches at least, which reflection needs."""

    def padding(size: int) -> int:
        # Only where it can matter: a maximum in every later size slows the tracer down.
        least = torch.sym_max(size, 2 * PATCH) if multiple < 2 * PATCH else size
        return (least + multiple - 1) // multiple * multiple - size  # type: ignore[return-value]

    bottom, right = map(padding, image.shape[2:])
    return F.pad(image, (0, right, 0, bottom), mode="replicate")


def average_to(grid: Tensor, cells: int) -> Tensor:
    """`adaptive_avg_pool2d` as two matrix products: the original exports for one size only."""

    def members(size: int) -> Tensor:
        cell = torch.arange(cells, device=grid.device)[:, None]
        index = torch.arange(size, device=grid.device)
        inside = ((index + 1) * cells > cell * size) & (index * cells < (cell + 1) * size)
        return inside.to(grid.dtype)

    rows, columns = members(grid.shape[2]), members(grid.shape[3])
    # Divided last: BF16 would round weights of 1/n all the same way, and tint the whole result.
    return rows @ grid @ columns.T / (rows.sum(1, keepdim=True) * columns.sum(1))


def sample_to(grid: Tensor, cells: int) -> Tensor:
    """Pick the centres of cells × cells regions. Unlike averages, picks look alike at any size."""
    centres = 2 * torch.arange(cells, device=grid.device) + 1
    for axis in (2, 3):
        index = centres * grid.shape[axis] // (2 * cells)
        grid = grid.index_select(axis, index)
    return grid

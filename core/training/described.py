"""Pictures with what the loss network sees in them, kept so that it need not look twice."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor


class Described(NamedTuple):
    """Only the maps and statistics that some term reads. Every tensor has the batch first."""

    pixels: Tensor
    features: list[Tensor]
    statistics: list[Tensor]

    def tensors(self) -> list[Tensor]:
        return [self.pixels, *self.features, *self.statistics]

    def row(self, index: int) -> Self:
        pick = slice(index, index + 1)
        lists = ([tensor[pick] for tensor in tensors] for tensors in self[1:])
        return type(self)(self.pixels[pick], *lists)


def joined(batches: Sequence[Described]) -> Described:
    if len(batches) == 1:
        return batches[0]
    pixels, *groups = zip(*batches, strict=True)
    lists = ([torch.cat(tensors) for tensors in zip(*group, strict=True)] for group in groups)
    return Described(torch.cat(pixels), *lists)

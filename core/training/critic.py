"""A discriminator on the loss network's features, which a step has computed anyway.

Matching statistics can be met by patterns that no painter made. The critic learns to spot them.
"""

from itertools import chain, repeat

import torch
from torch import Tensor, channels_last, nn
from torch.nn.utils.parametrizations import spectral_norm

from core.training.described import Described
from core.training.discriminators import frozen_call, verdict_loss
from core.training.losses import deviation

WIDTH = 64
# The loss network's layers that it reads.
JUDGED = slice(1, None)


class Critic(nn.Module):
    """A small head for each layer. The largest is read in cells of 2×2, for speed."""

    def __init__(self, layer_channels: list[int], informed: bool) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                spectral_norm(nn.Conv2d(channels, WIDTH, cells, cells)),
                nn.LeakyReLU(0.2),
                spectral_norm(nn.Conv2d(WIDTH, WIDTH, 3, padding=1)),
                nn.LeakyReLU(0.2),
                spectral_norm(nn.Conv2d(WIDTH, 1, 1)),
            )
            for channels, cells in zip(layer_channels[JUDGED], chain([2], repeat(1)), strict=False)
        )
        # Reads the style's statistics, and says which of each head's features it should have.
        self.expectation = None
        if informed:
            self.expectation = nn.Sequential(
                nn.Linear(2 * sum(layer_channels), 4 * WIDTH),
                nn.LayerNorm(4 * WIDTH),
                nn.LeakyReLU(0.2),
                nn.Linear(4 * WIDTH, len(self.heads) * WIDTH),
            )
        # The layout of the features, and so of the gradients that processes exchange.
        self.to(memory_format=channels_last)

    def forward(self, maps: list[Tensor], art: Described) -> list[Tensor]:
        if self.expectation is None:
            return [head(grid) for head, grid in zip(self.heads, maps, strict=True)]
        moments = torch.cat([*art.statistics[::2], *map(deviation, art.statistics[1::2])], 1)
        expected = self.expectation((moments + 0.1).log()).split(WIDTH, 1)
        verdicts = []
        for head, grid, wanted in zip(self.heads, maps, expected, strict=True):
            assert isinstance(head, nn.Sequential)
            found = head[:-1](grid)
            agreement = (found * wanted[..., None, None]).sum(1, keepdim=True) / WIDTH**0.5
            verdicts.append(head[-1](found) + agreement)
        return verdicts

    def terms(self, painted: list[Tensor], art: Described) -> dict[str, Tensor]:
        """The painter's loss, which leaves no gradient in the critic, and the critic's own."""
        fake, real = in_units_of(art, painted), in_units_of(art, art.features)
        return {
            "critic": verdict_loss(frozen_call(self, fake, art), real=True),
            "critic_error": verdict_loss(self([grid.detach() for grid in fake], art), real=False)
            + verdict_loss(self(real, art), real=True),
        }


def in_units_of(art: Described, features: list[Tensor]) -> list[Tensor]:
    """Centred and scaled by the style's statistics, so that one critic judges for every style."""
    layers = zip(features, art.statistics[::2][JUDGED], art.statistics[1::2][JUDGED], strict=True)
    return [
        (grid - mean[..., None, None].to(grid))
        / (deviation(covariance) + 0.5)[..., None, None].to(grid)
        for grid, mean, covariance in layers
    ]

"""TG-GAN's two judges of whether a picture is art: one sees all of it, one sees patches."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.models import ModelConfig
from core.models.grids import to_tokens
from core.models.transformer import Encoder
from core.training.losses import feature_loss


class Downsampler(nn.Module):
    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise([3, *channels]))

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [2 * image - 1]
        for conv in self.convs:
            features.append(F.leaky_relu(conv(features[-1]), 0.2))
        return features[1:]


class Discriminators(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = Downsampler([width, 2 * width, 4 * width])
        self.local_verdict = nn.Conv2d(4 * width, 1, 3)
        self.whole = Downsampler([width, 2 * width, 4 * width, 4 * width])
        self.attention = Encoder(
            ModelConfig(
                "discriminator", width=4 * width, heads=4, hidden=8 * width, encoder_layers=1
            )
        )
        self.whole_verdict = nn.Linear(4 * width, 1)

    def forward(self, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Both discriminators' logits, and their features."""
        local, whole = self.local(image), self.whole(image)
        summary = self.attention(to_tokens(whole[-1])).mean(1)
        return [self.local_verdict(local[-1]), self.whole_verdict(summary)], local + whole


def verdict_loss(logits: list[Tensor], real: bool) -> Tensor:
    """−log D for real, −log(1 − D) for fake."""
    return torch.stack(
        [F.softplus(-x.float() if real else x.float()).mean() for x in logits]
    ).mean()


def discriminator_loss(judges: nn.Module, painted: Tensor, art: Tensor) -> Tensor:
    logits, _ = judges(torch.cat([painted.detach(), same_size(art, painted)]))
    fake, real = zip(*(x.chunk(2) for x in logits), strict=True)
    return verdict_loss(list(fake), real=False) + verdict_loss(list(real), real=True)


def frozen_call(judge: nn.Module, *inputs: object) -> Any:
    """With detached weights: the painter's loss must leave no gradient in its judge."""
    weights = {name: weight.detach() for name, weight in judge.named_parameters()}
    return torch.func.functional_call(judge, weights, inputs)


def generator_terms(judges: nn.Module, painted: Tensor, art: Tensor) -> dict[str, Tensor]:
    logits, found = frozen_call(judges, painted)
    with torch.no_grad():
        _, wanted = judges(art)
    means = ([feature.mean((2, 3)) for feature in side] for side in (found, wanted))
    return {"adversarial": verdict_loss(logits, real=True), "matching": feature_loss(*means)}


def same_size(art: Tensor, painted: Tensor) -> Tensor:
    if art.shape[2] >= painted.shape[2]:
        return art[..., : painted.shape[2], : painted.shape[3]]
    return F.interpolate(art, painted.shape[2:], mode="bilinear")

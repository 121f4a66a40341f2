"""One forward pass: paint a batch and measure every loss term that has a weight."""

from collections.abc import Callable, Collection
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.bundle import PATCH
from core.models import StyleCode, Styler
from core.training import losses
from core.training.critic import JUDGED, Critic
from core.training.described import Described
from core.training.perceptual import Perceptual
from core.training.recipes import Recipe

# The identity and shift terms need passes of their own, so they look at part of the batch.
EXTRA_SAMPLES = 2


class Objective(nn.Module):
    """A module, so that distributed training sees all of a step's passes as one."""

    def __init__(
        self, model: Styler, perceptual: Perceptual, teacher: Styler | None, recipe: Recipe
    ) -> None:
        super().__init__()
        self.teacher = teacher
        self.critic = None
        if recipe.critic and not teacher:
            self.critic = Critic(perceptual.channels, recipe.informed_critic)
        self.recipe = recipe
        self.model = model
        self.perceptual = perceptual

    def describe_photos(self, photos: Tensor) -> Described:
        features = self.perceptual(photos)
        statistics = losses.style_description(features) if self.recipe.marks else []
        return Described(photos, losses.content_description(features), statistics)

    def describe_art(self, art: Tensor) -> Described:
        features = self.perceptual(art)
        judged = features[JUDGED] if self.critic else []
        return Described(art, judged, losses.style_description(features))

    def forward(
        self, photos: Described, art: Described, wanted: Collection[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Takes described batches; returns the painted pictures and the `wanted` terms."""
        content, style, style_target = photos.pixels, art.pixels, art.statistics
        code = self.model.encode_style(style)
        painted = self.model.stylize(content, code).float()
        # Only if a term asks: VGG is most of a step, and imitating a teacher needs none.
        features = cache(lambda: self.perceptual(painted))
        statistics = cache(lambda: losses.style_description(features()))
        measures: dict[str, Callable[[], Tensor]] = {
            "content": lambda: losses.feature_loss(
                losses.content_description(features()), photos.features
            ),
            "style": lambda: losses.style_loss(statistics(), style_target),
            "gram": lambda: losses.gram_loss(statistics(), style_target),
            "texture": lambda: losses.texture_loss(statistics(), style_target),
            "marks": lambda: losses.marks_loss(statistics(), style_target, photos.statistics),
            "colour": lambda: losses.colour_loss(
                painted, style, F.normalize(torch.randn(16, 3, device=painted.device))
            ),
            "detail": lambda: losses.detail_loss(painted, style),
            "structure": lambda: losses.structure_loss(painted, content),
            "grid": lambda: losses.grid_loss(painted),
            "calm": lambda: losses.calm_loss(painted, content),
            "sky": lambda: losses.sky_loss(painted, content),
            "layout": lambda: losses.layout_loss(painted, content, style),
            "variation": lambda: losses.total_variation(painted),
            "imitation": lambda: self.imitation_loss(content, style, painted),
            "shift": lambda: self.shift_loss(content, code, painted),
        }
        terms = {name: measure() for name, measure in measures.items() if name in wanted}
        if "identity_pixels" in wanted or "identity_features" in wanted:
            terms |= self.identity_losses(content[:EXTRA_SAMPLES], style[:EXTRA_SAMPLES])
        if self.critic and "critic" in wanted:
            terms |= self.critic.terms(features()[JUDGED], art)
        return painted, terms

    def imitation_loss(self, content: Tensor, style: Tensor, painted: Tensor) -> Tensor:
        assert self.teacher is not None
        with torch.no_grad():
            wanted = self.teacher(content, style)
        return losses.distance(painted - wanted)

    def identity_losses(self, content: Tensor, style: Tensor) -> dict[str, Tensor]:
        """A picture painted in its own style should come back unchanged."""
        pixels = features = content.new_zeros(())
        for picture in (content, style):
            copy = self.model(picture, picture).float()
            pixels = pixels + F.mse_loss(copy, picture)
            features = features + losses.feature_loss(
                self.perceptual(copy), self.perceptual(picture)
            )
        return {"identity_pixels": pixels, "identity_features": features}

    def shift_loss(self, content: Tensor, code: StyleCode, painted: Tensor) -> Tensor:
        """A shifted, slightly noisy photo should give the same painting, shifted.

        Grids, blocks and edge bands stay where they are when the photo moves, so they all cost.
        So does a pattern that grows from faint grain, which the shifted photo lacks.
        """
        count = min(EXTRA_SAMPLES, (len(content) + 1) // 2)
        content, painted = content[:count], painted[:count]
        # The shift stays on the device, so that a replayed step draws a new one.
        rows, columns = (
            torch.arange(size, device=content.device)
            - torch.randint(PATCH + 1, (), device=content.device)
            for size in content.shape[2:]
        )
        clean = losses.degrained(content, self.recipe.grain) if self.recipe.grain else content
        moved = losses.shifted(clean, rows, columns) + torch.randn_like(clean) / 255
        code = {name: tensor[:count] for name, tensor in code.items()}
        difference = self.model.stylize(moved, code) - losses.shifted(painted, rows, columns)
        return losses.distance(difference * ((rows >= 0)[:, None] & (columns >= 0)))

"""Learning from ratings: a small reward model, and the bounded weight γ on its penalty."""

import torch
from PIL import ImageOps
from torch import Tensor, nn
from torch.nn import functional as F

from core.errors import StylepressError
from core.images import read_opaque
from core.models.colour import OPPONENT_AXES
from core.models.constants import constant
from core.models.pixels import from_pictures
from core.ratings import HIGHEST, Rating

MIN_RATINGS = 10
RIDGES = (0.01, 0.1, 1.0, 10.0, 100.0)
GAMMA_BOUNDS = (0.1, 1.0)
GAMMA_RATE = 0.02


def qualities(image: Tensor) -> Tensor:
    """What a rater can have a taste for, as [B, 15]: tone, tint, contrast and detail by scale."""
    image = (image[:, None] * constant(OPPONENT_AXES, image)[:, :, None, None]).sum(2)
    found = [image.mean((2, 3)), (image.var((2, 3)) + 1e-6).sqrt()]
    for _ in range(3):
        coarse = F.avg_pool2d(image, 2)
        detail = image - F.interpolate(coarse, image.shape[2:])
        found.append((detail.square().mean((2, 3)) + 1e-6).sqrt())
        image = coarse
    return torch.cat(found, 1)


class Taste(nn.Module):
    """Ridge regression from `qualities` to ratings. People give tens of ratings, not thousands."""

    centre: Tensor
    slope: Tensor
    gamma: Tensor

    def __init__(self, ratings: list[Rating], size: int) -> None:
        super().__init__()
        stars = torch.tensor([rating.rating for rating in ratings])
        if len(ratings) < MIN_RATINGS or stars.std() == 0:
            raise StylepressError(
                f"there are {len(ratings)} ratings; give at least {MIN_RATINGS}, not all the same"
            )
        pictures = (ImageOps.fit(read_opaque(rating.output), (size, size)) for rating in ratings)
        x = torch.cat([qualities(from_pictures([picture])) for picture in pictures])
        self.mean_rating, spread = float(stars.mean()), x.std(0) + 1e-3
        slope, self.explained = fit_ridge((x - x.mean(0)) / spread, stars - stars.mean())
        self.register_buffer("centre", x.mean(0))
        # Ratings that cannot be predicted teach nothing, and so move nothing.
        self.register_buffer("slope", self.explained * slope / spread)
        self.register_buffer("gamma", torch.tensor(GAMMA_BOUNDS[0]))

    def forward(self, image: Tensor) -> Tensor:
        return self.mean_rating + ((qualities(image.clamp(0, 1)) - self.centre) * self.slope).sum(1)

    def penalty(self, image: Tensor) -> Tensor:
        """The stars that are missing. Nothing is gained beyond the top rating."""
        return F.relu(HIGHEST - self(image)).mean()

    def adapt(self, penalty: Tensor) -> None:
        """Dual ascent: γ rises while more than one star is missing, and falls otherwise."""
        self.gamma = (self.gamma + GAMMA_RATE * (penalty.detach() - 1)).clamp(*GAMMA_BOUNDS)


def fit_ridge(x: Tensor, y: Tensor) -> tuple[Tensor, float]:
    """The slope with the least leave-one-out error, and the share of variance that it explains."""
    fits = []
    for ridge in RIDGES:
        solver = torch.linalg.solve(x.T @ x + ridge * len(x) * torch.eye(x.shape[1]), x.T)
        leverage = (x * solver.T).sum(1) + 1 / len(x)
        fits.append((float(((y - x @ solver @ y) / (1 - leverage)).square().mean()), solver @ y))
    error, slope = min(fits, key=lambda fit: fit[0])
    return slope, max(0, 1 - error / float(y.square().mean()))

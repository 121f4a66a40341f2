"""Scores and sample sheets on held-out pictures."""

import torch
from PIL import Image
from torch import Tensor

from core.metrics.periodicity import periodicity
from core.models.pixels import to_pictures
from core.sheets import contact_sheet
from core.training.objective import Objective

TERMS = ("content", "style", "texture", "colour", "structure", "shift", "calm", "layout")


class Validation:
    def __init__(self, objective: Objective, photos: Tensor, art: Tensor) -> None:
        self.objective = objective
        with torch.no_grad():
            self.photos, self.art = objective.describe_photos(photos), objective.describe_art(art)

    @torch.no_grad()
    def __call__(self) -> tuple[dict[str, float], Image.Image]:
        """The unweighted terms, and a sheet with rows of photos, styles and results."""
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            painted, terms = self.objective(self.photos, self.art, TERMS)
        scores = {name: float(value) for name, value in terms.items()}
        scores["periodicity"] = float(periodicity(painted))
        # Lower is better. No training weight enters it, so runs and agents can be compared by it.
        scores["score"] = scores["content"] + scores["texture"]
        rows = [to_pictures(batch) for batch in (self.photos.pixels, self.art.pixels, painted)]
        return scores, contact_sheet(rows, rows[0][0].size)

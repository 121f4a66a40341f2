"""Grids and checkerboards, which perceptual scores do not see."""

from torch import Tensor

from core.bundle import PATCH


def periodicity(image: Tensor) -> Tensor:
    """The strength, in grey levels, of whatever repeats with the patch grid in [B, C, H, W].

    Averaging all patches leaves what they share. Multiplying the averages of two halves of the
    picture, rather than squaring one, cancels what chance leaves there.
    """
    patches = image.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH)
    top, bottom = (half.mean((2, 3)) for half in patches.chunk(2, dim=2))
    top, bottom = (half - half.mean((2, 3), keepdim=True) for half in (top, bottom))
    return 255 * (top * bottom).mean().clamp(min=0).sqrt()

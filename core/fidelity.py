"""How close two uint8 pictures are."""

import math
from dataclasses import dataclass

import numpy as np

from core.images import Pixels


@dataclass(frozen=True)
class Fidelity:
    psnr: float
    # In grey levels.
    worst_pixel: int

    def __str__(self) -> str:
        return f"{self.psnr:.1f} dB, worst pixel {self.worst_pixel}"


def compare(found: Pixels, wanted: Pixels) -> Fidelity:
    if found.shape != wanted.shape:
        return Fidelity(0, 255)
    error = np.abs(found.astype(np.float32) - wanted)
    mean_square = float(np.square(error).mean())
    return Fidelity(
        10 * math.log10(255**2 / mean_square) if mean_square else math.inf, int(error.max())
    )

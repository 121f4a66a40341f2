"""Seeded test pictures, so that checks and benchmarks need no files."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from core.images import Pixels

# Draws a picture of a width and a height, from a seed.
type Subject = Callable[[int, int, int], Pixels]


def pattern(width: int, height: int, seed: int = 0) -> Pixels:
    """Soft colour fields, hard edges and a little grain: roughly a photo's spectrum."""
    rng = np.random.default_rng(seed)

    def field(cell: int, resample: Image.Resampling) -> np.ndarray:
        coarse = rng.integers(0, 256, (height // cell + 2, width // cell + 2, 3), dtype=np.uint8)
        return np.asarray(Image.fromarray(coarse).resize((width, height), resample), np.float32)

    smooth, sharp = Image.Resampling.BICUBIC, Image.Resampling.NEAREST
    mixed = 0.55 * field(96, smooth) + 0.3 * field(29, sharp) + 0.15 * field(4, smooth)
    return mixed.astype(np.uint8)


def fog(width: int, height: int, seed: int = 0) -> Pixels:
    """The pattern, fading upwards into a pale grey."""
    density = np.linspace(1, 0.3, height)[:, None, None]
    return (density * 215 + (1 - density) * pattern(width, height, seed)).astype(np.uint8)


def drawing(width: int, height: int, seed: int = 0) -> Pixels:
    """The pattern's contours, in ink on paper."""
    bands = np.sin(pattern(width, height, seed).mean(2, keepdims=True) / 8)
    ink = (3 * bands - 2).clip(0, 1)
    return ((1 - 0.85 * ink) * (228, 220, 200)).astype(np.uint8)


def patterns(
    batch: int, width: int, height: int, seed: int = 0, subject: Subject = pattern
) -> Pixels:
    return np.stack([subject(width, height, seed + index) for index in range(batch)])

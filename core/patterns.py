"""Seeded test pictures, so that checks and benchmarks need no files."""

import numpy as np
from PIL import Image

from core.images import Pixels


def pattern(width: int, height: int, seed: int = 0) -> Pixels:
    """Soft colour fields, hard edges and a little grain: roughly a photo's spectrum."""
    rng = np.random.default_rng(seed)

    def field(cell: int, resample: Image.Resampling) -> np.ndarray:
        coarse = rng.integers(0, 256, (height // cell + 2, width // cell + 2, 3), dtype=np.uint8)
        return np.asarray(Image.fromarray(coarse).resize((width, height), resample), np.float32)

    smooth, sharp = Image.Resampling.BICUBIC, Image.Resampling.NEAREST
    mixed = 0.55 * field(96, smooth) + 0.3 * field(29, sharp) + 0.15 * field(4, smooth)
    return mixed.astype(np.uint8)


def patterns(batch: int, width: int, height: int, seed: int = 0) -> Pixels:
    return np.stack([pattern(width, height, seed + index) for index in range(batch)])

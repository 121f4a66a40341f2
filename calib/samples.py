"""The user's pictures, as pairs to calibrate on and pairs to judge by that share no picture."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from core.errors import StylepressError
from core.files import find_files
from core.images import PICTURE_SUFFIXES, Pixels, read_opaque


class Pair(NamedTuple):
    """Each [1, size, size, 3]."""

    content: Pixels
    style: Pixels


def split_pairs(photos: Path, art: Path, count: int, size: int) -> tuple[list[Pair], list[Pair]]:
    sides = []
    for folder in (photos, art):
        files = find_files(folder, PICTURE_SUFFIXES)
        if len(files) < 2:
            raise StylepressError(
                f"{folder} has {len(files)} pictures; calibration needs at least 2"
            )
        chosen = np.random.default_rng(0).permutation(len(files))[: 2 * count]
        sides.append(
            [np.asarray(ImageOps.fit(read_opaque(files[i]), (size, size)))[None] for i in chosen]
        )

    def pairs(half: int) -> list[Pair]:
        contents, styles = (side[half::2] for side in sides)
        total = max(len(contents), len(styles))
        return [Pair(contents[i % len(contents)], styles[i % len(styles)]) for i in range(total)]

    return pairs(0), pairs(1)

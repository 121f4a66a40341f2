"""Training pictures, read lazily. Sample n depends on the seed and n alone, for exact resuming."""

import io
import math
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from core.errors import StylepressError
from core.files import find_files
from core.images import PICTURE_SUFFIXES, read_opaque
from core.models.pixels import from_pictures
from core.training.described import Described, joined
from core.training.generated import generate_style
from core.training.recipes import Recipe

type Zoom = tuple[float, float]

HELD_OUT_SHARE = 0.04
MAX_HELD_OUT = 200
VALIDATION_PAIRS = 12


def split_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Training and validation files, chosen by a hash of their names."""
    files = find_files(folder, PICTURE_SUFFIXES)
    if len(files) < 2:
        raise StylepressError(f"{folder} has {len(files)} pictures; training needs at least 2")
    files.sort(key=lambda path: zlib.crc32(path.relative_to(folder).as_posix().encode()))
    held_out = min(max(1, round(HELD_OUT_SHARE * len(files))), MAX_HELD_OUT)
    return files[held_out:], files[:held_out]


def random_crop(picture: Image.Image, rng: Generator, size: int, zoom: Zoom) -> Image.Image:
    """A flipped or unflipped square whose side is the picture's short side over a random zoom."""
    side = min(picture.size) / math.exp(rng.uniform(math.log(zoom[0]), math.log(zoom[1])))
    left, top = (rng.uniform(0, length - side) for length in picture.size)
    box = (left, top, left + side, top + side)
    crop = picture.resize((size, size), Image.Resampling.BICUBIC, box, reducing_gap=3)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def jitter_colour(picture: Image.Image, rng: Generator) -> Image.Image:
    if rng.random() < 0.4:
        picture = Image.merge("RGB", [picture.getchannel(int(c)) for c in rng.permutation(3)])
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.8, 2)
    picture = ImageEnhance.Color(picture).enhance(saturation)
    picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.9, 1.3))
    return ImageEnhance.Contrast(picture).enhance(rng.uniform(0.85, 1.4))


def with_sky(photo: Image.Image, rng: Generator) -> Image.Image:
    """Above a ragged horizon, a smooth gradient with a camera's grain and JPEG blocks."""
    gradient = photo.resize((2, 3), Image.Resampling.BOX).resize(photo.size)
    grain = rng.normal(0, rng.uniform(0, 1.5), (photo.height, photo.width, 1))
    sky = (np.asarray(gradient) + grain).round().clip(0, 255).astype(np.uint8)
    horizon = photo.height * rng.uniform(0.3, 0.7) + rng.normal(0, 1.5, photo.width).cumsum()
    above = np.arange(photo.height)[:, None] < horizon
    file = io.BytesIO()
    Image.fromarray(np.where(above[..., None], sky, np.asarray(photo))).save(
        file, "JPEG", quality=int(rng.integers(75, 98))
    )
    return Image.open(file)


@dataclass
class Crops(Dataset[tuple[Tensor, list[str]]]):
    """Item n is a batch of augmented crops, with the unreadable files met on the way."""

    files: list[Path]
    seed: tuple[int, ...]
    batch: int
    size: int
    zoom: Zoom
    jittered_share: float
    generated_share: float = 0
    sky_share: float = 0

    def __getitem__(self, index: int) -> tuple[Tensor, list[str]]:
        rng = np.random.default_rng([*self.seed, index])
        unreadable: list[str] = []
        return from_pictures([self.draw(rng, unreadable) for _ in range(self.batch)]), unreadable

    def draw(self, rng: Generator, unreadable: list[str]) -> Image.Image:
        if rng.random() < self.generated_share:
            return generate_style(rng, self.size)
        first = int(rng.integers(len(self.files)))
        for offset in range(len(self.files)):
            path = self.files[(first + offset) % len(self.files)]
            try:
                crop = random_crop(read_opaque(path), rng, self.size, self.zoom)
            except StylepressError:
                unreadable.append(str(path))
                continue
            if rng.random() < self.jittered_share:
                crop = jitter_colour(crop, rng)
            # No draw without a share, so that a run without skies keeps its samples.
            return with_sky(crop, rng) if self.sky_share and rng.random() < self.sky_share else crop
        raise StylepressError(f"no picture beside {self.files[0]} can be read; check the folder")


class Folders:
    """The user's photos and art, split and cropped as a recipe asks."""

    def __init__(self, photos: Path, art: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        self.photos, self.held_out_photos = split_folder(photos)
        self.art, self.held_out_art = split_folder(art)

    def training(self, process: int) -> tuple[Crops, Crops]:
        r = self.recipe
        style_zoom = (r.style_zoom, r.style_zoom * r.zoom)
        return (
            Crops(
                self.photos,
                (r.seed, process, 0),
                r.batch,
                r.crop,
                (1, r.zoom),
                r.jittered_share / 2,
                sky_share=r.sky_share,
            ),
            Crops(
                self.art,
                (r.seed, process, 1),
                r.batch,
                r.style_crop,
                style_zoom,
                r.jittered_share,
                r.generated_share,
            ),
        )

    def favourites(self, process: int) -> Crops:
        folder = Path(self.recipe.favourites)
        if not (files := find_files(folder, PICTURE_SUFFIXES)):
            raise StylepressError(f"{folder} has no pictures to take as favourites")
        _, art = self.training(process)
        return replace(art, files=files, seed=(self.recipe.seed, process, 2), generated_share=0)

    def validation(self) -> list[Tensor]:
        """The same pairs for every seed. Training files stand in if no held-out one is readable."""
        size = min(2 * self.recipe.crop, 256)
        sides = ((self.held_out_photos, self.photos), (self.held_out_art, self.art))
        batches = []
        for side, (held_out, training) in enumerate(sides):
            files = held_out if any(map(is_readable, held_out)) else training
            batches.append(Crops(files, (side,), VALIDATION_PAIRS, size, (1, 1), 0)[0][0])
        return batches


def is_readable(path: Path) -> bool:
    try:
        return bool(read_opaque(path))
    except StylepressError:
        return False


def echoed_batches(
    crops: Crops,
    describe: Callable[[Tensor], Described],
    reuse: int,
    start: int,
    workers: int,
    unreadable: set[str],
) -> Iterator[Described]:
    """Yield `describe(crops)` from batch `start` on, drawing each crop about `reuse` times.

    Describing a target costs half as much as learning from it, so on a CPU reuse pays.
    """
    batches = count(start // reuse)
    loader = iter(
        DataLoader(crops, None, sampler=batches, num_workers=workers, pin_memory=workers > 0)
    )
    # Deep, so that steps in a row do not keep meeting the same few crops.
    depth = max(1, reuse**2 // 2)
    pool: deque[Described] = deque(maxlen=depth)
    for step in count(start):
        for _ in range(depth if step == start else int(step % reuse == 0)):
            pictures, skipped = next(loader)
            unreadable.update(skipped)
            with torch.no_grad():
                pool.append(describe(pictures))
        rng = np.random.default_rng([*crops.seed, step, 1])
        picks = [
            divmod(int(i), crops.batch) for i in rng.permutation(depth * crops.batch)[: crops.batch]
        ]
        yield joined([pool[chunk].row(row) for chunk, row in picks])

"""The pictures to evaluate: a photo, a style and a result each, from a model or from a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps

from core.errors import StylepressError
from core.files import find_files
from core.images import PICTURE_SUFFIXES, read_opaque
from core.models import load
from core.models.pixels import from_pictures, to_pictures


class Pair(NamedTuple):
    photo: Path
    style: Path


type Painter = Callable[[Pair], Image.Image]


def square(path: Path, size: int) -> Image.Image:
    return ImageOps.fit(read_opaque(path), (size, size))


def pictures_in(folder: Path) -> list[Path]:
    if not (files := find_files(folder, PICTURE_SUFFIXES)):
        raise StylepressError(f"there are no pictures in {folder}; check the path")
    return files


def is_outputs(source: Path) -> bool:
    return source.is_dir() and not any(source.glob("*_iter_*.pth"))


def outputs_in(folder: Path, photos: Sequence[Path], art: Sequence[Path]) -> dict[Pair, Path]:
    """Results named <photo>__<style>.<ext>, as any tool can write them."""

    def by_stem(files: Sequence[Path]) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for file in files:
            found.setdefault(file.stem, []).append(file)
        return found

    photo_named, style_named, outputs = by_stem(photos), by_stem(art), {}
    for output in pictures_in(folder):
        parts = output.stem.split("__")
        matches = [
            Pair(photo, style)
            for cut in range(1, len(parts))
            for photo in photo_named.get("__".join(parts[:cut]), [])
            for style in style_named.get("__".join(parts[cut:]), [])
        ]
        if len(matches) != 1 or matches[0] in outputs:
            cause = (
                "does not name one photo and one style" if len(matches) != 1 else "repeats a pair"
            )
            raise StylepressError(
                f"{output} {cause}; "
                "name it <photo>__<style>, with unique names in --photos and --art"
            )
        outputs[matches[0]] = output
    return outputs


def choose_pairs(
    photos: Sequence[Path], art: Sequence[Path], folders: Sequence[dict[Pair, Path]], count: int
) -> list[Pair]:
    """A seeded sample of the pairs that every folder has, or of all pairs if there is no folder."""
    shared = sorted(set.intersection(*map(set, folders))) if folders else []
    if not (total := len(shared) if folders else len(photos) * len(art)):
        raise StylepressError("the output folders have no pair in common; evaluate them one by one")
    picks = np.random.default_rng(0).choice(total, min(count, total), replace=False)
    return [shared[i] if folders else Pair(photos[i // len(art)], art[i % len(art)]) for i in picks]


def model_painter(checkpoint: Path, size: int, device: torch.device) -> Painter:
    model = load(checkpoint).to(device)
    return lambda pair: to_pictures(
        model(*(from_pictures([square(path, size)]).to(device) for path in pair))
    )[0]


def folder_painter(outputs: dict[Pair, Path], size: int) -> Painter:
    return lambda pair: square(outputs[pair], size)

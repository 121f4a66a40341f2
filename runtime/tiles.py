"""Painting a canvas of any size in bounded memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from core.bundle import CONTEXT_USED, PAINTED
from core.images import Size, resized, scaled
from runtime.backends.base import Arrays, Backend

type Context = NDArray[Any] | None

# Each tile's outer quarter of the overlap is dropped, and the middle half is cross-faded.
OVERLAP = 256
OVERVIEW_SIDE = 256


def tile_size(backend: Backend, canvas: Size) -> Size:
    """The canvas itself if one pass takes it."""
    manifest = backend.bundle.manifest
    limits = backend.max_size or canvas
    width, height = map(min, zip(canvas, limits, strict=True))
    # With a little slack for the rounding of a shrunk picture's sides.
    if width * height > 1.01 * manifest.max_pixels:
        side = math.isqrt(manifest.max_pixels)
        width, height = min(width, side), min(height, side)
    stride = manifest.stride
    return (
        width if width == canvas[0] else width // stride * stride,
        height if height == canvas[1] else height // stride * stride,
    )


def spans(length: int, tile: int, stride: int) -> list[tuple[int, int, int]]:
    """Start, end and overlap with the one before: equal tiles, which start on the model's grid."""
    if length <= tile:
        return [(0, length, 0)]
    overlap = min(OVERLAP, tile // 2 // stride * stride)
    count = math.ceil((length - overlap) / (tile - overlap))
    step = math.ceil((length - overlap) / count / stride) * stride
    return [
        (start, min(start + step + overlap, length), overlap if start else 0)
        for start in range(0, length - overlap, step)
    ]


def fade_in(size: Size, left: int, top: int) -> Image.Image:
    def ramp(length: int, overlap: int) -> NDArray[np.uint8]:
        rise = (np.arange(length) + 0.5) * 2 / overlap - 0.5 if overlap else np.ones(length)
        return (255 * rise.clip(0, 1)).round().astype(np.uint8)

    across, down = ramp(size[0], left)[None], ramp(size[1], top)[:, None]
    return ImageChops.multiply(
        *(Image.fromarray(x).resize(size, Image.Resampling.NEAREST) for x in (across, down))
    )


def paint_canvas(
    backend: Backend, canvas: Image.Image, code: Arrays, context: Context = None, weight: float = 1
) -> tuple[Image.Image, Context]:
    """The painted canvas, and the context that it was painted in."""
    tile = tile_size(backend, canvas.size)
    if tile == canvas.size:
        outputs = backend.paint(np.asarray(canvas)[None], code, context, weight)
        return Image.fromarray(outputs[PAINTED][0]), outputs.get(CONTEXT_USED)

    manifest = backend.bundle.manifest
    if manifest.is_local:
        # Tiles that share the whole picture's context agree where they overlap.
        overview = resized(canvas, scaled(canvas.size, min(1, OVERVIEW_SIDE / max(canvas.size))))
        context = backend.paint(np.asarray(overview)[None], code, context, weight)[CONTEXT_USED]
    result = Image.new("RGB", canvas.size)
    for top, bottom, above in spans(canvas.height, tile[1], manifest.stride):
        for left, right, beside in spans(canvas.width, tile[0], manifest.stride):
            part = np.asarray(canvas.crop((left, top, right, bottom)))
            painted = Image.fromarray(backend.paint(part[None], code, context)[PAINTED][0])
            result.paste(painted, (left, top), fade_in(painted.size, beside, above))
    return result, context

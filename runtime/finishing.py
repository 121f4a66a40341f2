"""From painted canvases to the result: blends, masks, strength, colours and enlargement."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from PIL import Image, ImageChops, ImageStat

from core.errors import StylepressError
from core.images import Size, resized
from runtime.controls import Look

# Work on a full-size picture goes strip by strip, which bounds its memory.
STRIP_PIXELS = 1_000_000
# How much of the photo's finest detail an enlarged painting gets back.
DETAIL = 0.5
MASK_SHAPE_TOLERANCE = 0.02


def check_masks(look: Look, size: Size) -> None:
    for mask in (layer.mask for layer in look.layers if layer.mask):
        slack = MASK_SHAPE_TOLERANCE + 1 / min(*mask.size, *size)
        if abs(mask.width * size[1] / (mask.height * size[0]) - 1) > slack:
            raise StylepressError(
                f"a mask is {mask.width}x{mask.height} and the picture {size[0]}x{size[1]}; "
                "give a mask of the picture's shape"
            )


def finish(
    photo: Image.Image, canvas: Image.Image, paintings: Sequence[Image.Image], look: Look
) -> Image.Image:
    """`canvas` is the photo at the size of `paintings`, of which each painting layer has one."""
    enlarged = canvas.width < photo.width
    if look.is_plain and not enlarged:
        return resized(paintings[0], photo.size)
    grey_canvas = canvas.convert("L")
    if look.keep_colors:
        # Only brightness is painted, and at the photo's exposure, or a dark style would bury the
        # colours.
        paintings = [shifted_to(painting.convert("L"), grey_canvas) for painting in paintings]
    result = Image.new("RGB", photo.size)
    rows = max(1, STRIP_PIXELS // photo.width)
    for top in range(0, photo.height, rows):
        bottom = min(top + rows, photo.height)

        def strip(picture: Image.Image, top: int = top, bottom: int = bottom) -> Image.Image:
            if picture.size == photo.size:
                return picture.crop((0, top, photo.width, bottom))
            box = (
                0,
                top * picture.height / photo.height,
                picture.width,
                bottom * picture.height / photo.height,
            )
            return picture.resize((photo.width, bottom - top), Image.Resampling.BICUBIC, box)

        original = strip(photo)
        masks = [
            None if layer.mask is None else strip(layer.mask) for layer in look.painting_layers
        ]
        painted, coverage = blend([strip(painting) for painting in paintings], masks, look)
        grey = original.convert("L")
        if look.keep_colors:
            painted = add_difference(original, painted, grey, 1)
        if enlarged:
            painted = add_difference(painted, grey, strip(grey_canvas), DETAIL)
        if coverage:
            painted = Image.composite(painted, original, coverage)
        result.paste(
            Image.blend(original, painted, look.strength) if look.strength < 1 else painted,
            (0, top),
        )
    return result


def blend(
    paintings: Sequence[Image.Image], masks: Sequence[Image.Image | None], look: Look
) -> tuple[Image.Image, Image.Image | None]:
    """Weights share out each pixel among the styles whose masks cover it.

    Also returns how much of each pixel is covered at all, or None if all of it is.
    """
    blended, size = paintings[0], paintings[0].size
    total = np.zeros(size[::-1], np.float32)
    heaviest = max(layer.weight for layer in look.painting_layers)
    for painting, mask, layer in (
        zip(paintings, masks, look.painting_layers, strict=True) if paintings[1:] else ()
    ):
        share = np.float32(layer.weight / heaviest) * (255 if mask is None else np.asarray(mask))
        total += share
        opacity = (255 * share / np.maximum(total, 1e-30)).round().astype(np.uint8)
        blended = Image.composite(painting, blended, Image.fromarray(opacity))
    if None in masks:
        return blended, None
    return blended, reduce(ImageChops.add, filter(None, masks))


def add_difference(
    picture: Image.Image, plus: Image.Image, minus: Image.Image, gain: float
) -> Image.Image:
    """picture + gain × (plus − minus), for grey `plus` and `minus`."""
    lighter, darker = (
        ImageChops.subtract(a, b, scale=1 / gain).convert("RGB")
        for a, b in ((plus, minus), (minus, plus))
    )
    return ImageChops.subtract(ImageChops.add(picture, lighter), darker)


def shifted_to(grey: Image.Image, reference: Image.Image) -> Image.Image:
    offset = round(ImageStat.Stat(reference).mean[0] - ImageStat.Stat(grey).mean[0])
    return grey.point([min(255, max(0, value + offset)) for value in range(256)])

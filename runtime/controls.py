"""What a user can ask of a painting, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from core.errors import StylepressError
from core.images import PictureSource, Size, check_pixels, read_picture, scaled
from runtime.styles import Style

BRUSH_SIZES = (0.05, 20)
# Up to a 1080p frame, a picture is painted at its own size. A larger one is painted at this many
# pixels and enlarged: a model's strokes are a few pixels wide, and vanish in a camera's millions.
LARGE_PICTURE_CANVAS = 1280 * 960


@dataclass(frozen=True)
class Layer:
    style: Style
    weight: float = 1
    # White where the style goes. None: everywhere.
    mask: Image.Image | None = None


@dataclass(frozen=True)
class Look:
    layers: Sequence[Layer]
    strength: float = 1
    keep_colors: bool = False
    size: int | Size | None = None
    brush_size: float = 1

    def __post_init__(self) -> None:
        weights = [layer.weight for layer in self.layers]
        if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
            raise StylepressError(
                f"the styles' weights are {weights}; give numbers from 0 up, at least one above 0"
            )
        if not 0 <= self.strength <= 1:
            raise StylepressError(
                f"strength is {self.strength}; give a number from 0 (the photo) to 1"
            )
        if not BRUSH_SIZES[0] <= self.brush_size <= BRUSH_SIZES[1]:
            raise StylepressError(
                "the brush size is {}; give a number from {} to {}".format(
                    self.brush_size, *BRUSH_SIZES
                )
            )
        if self.size is not None and min(self.box) < 1:
            raise StylepressError(f"size is {self.size}; give a number of pixels, 1 or more")

    @property
    def box(self) -> Size:
        assert self.size is not None
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def painting_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.weight]

    @property
    def is_plain(self) -> bool:
        """The model's own output is the result."""
        (first, *others) = self.painting_layers
        return not others and first.mask is None and self.strength == 1 and not self.keep_colors

    def output_size(self, content: Size) -> Size:
        if self.size is None:
            return content
        size = scaled(content, min(self.box[0] / content[0], self.box[1] / content[1]))
        check_pixels(size, "the size asked for")
        return size

    def canvas_size(self, output: Size, max_pixels: int) -> Size:
        """The size that the model paints at."""
        pixels = output[0] * output[1]
        canvas = pixels if pixels <= max_pixels else min(max_pixels, LARGE_PICTURE_CANVAS)
        size = scaled(output, math.sqrt(canvas / pixels) / self.brush_size)
        check_pixels(size, f"at a brush size of {self.brush_size}, the canvas")
        return size


def read_mask(source: PictureSource) -> Image.Image:
    """Brightness, or opacity for a cut-out or a layer of strokes."""
    picture = read_picture(source)
    return picture.getchannel("A") if picture.mode == "RGBA" else picture.convert("L")


def one_each(name: str, values: Sequence[object], styles: int) -> None:
    if len(values) != styles:
        raise StylepressError(
            f"there are {styles} styles and {len(values)} {name}; give one for each style"
        )

"""The Python interface."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from PIL import Image

from core import shipped
from core.bundle import PAINTED, Bundle
from core.errors import StylepressError, require
from core.files import StrPath
from core.images import (
    PictureSource,
    Pixels,
    Size,
    check_pixels,
    on_white,
    read_opaque,
    read_picture,
    resized,
    scaled,
)
from runtime.backends import open_backend, runner_for
from runtime.controls import Layer, Look, one_each, read_mask
from runtime.finishing import check_masks, finish
from runtime.steady import CONTEXT_MEMORY, Steadier
from runtime.styles import Style, is_style_code
from runtime.tiles import paint_canvas, tile_size

type StyleSource = Style | PictureSource | Pixels
type Styles = Look | StyleSource | Sequence[StyleSource]


class Controls(TypedDict, total=False):
    """See docs/painting.md."""

    weights: Sequence[float] | None
    masks: Sequence[PictureSource | None] | None
    strength: float
    keep_colors: bool
    size: int | Size | None
    brush_size: float


class Stylizer:
    """Paints with one bundle on one backend. Safe to call from several threads."""

    def __init__(
        self,
        bundle: StrPath | None = None,
        backend: str = "auto",
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        path = shipped.DEFAULT_BUNDLE if bundle is None else shipped.find_bundle(bundle)
        self.bundle = Bundle.open(path)
        self.backend = open_backend(self.bundle, *runner_for(path, backend, device, precision))

    def __str__(self) -> str:
        return f"{self.bundle.manifest.preset} with {self.backend}"

    def encode_style(self, style: StyleSource) -> Style:
        """Take a picture (path, PIL image or array), a saved code or a built-in style's name."""
        manifest = self.bundle.manifest
        if isinstance(style, str | Path):
            style = self.find_style(style)
        if isinstance(style, Style):
            return style.fitted_to(manifest)
        pixels = style_pixels(style, manifest.max_style_side)
        return Style(self.backend.encode(pixels[None]), manifest.preset, manifest.model_id)

    def find_style(self, name: StrPath) -> Style | Path:
        if (path := Path(name)).is_file():
            return Style.load(path) if is_style_code(path) else path
        built_in = shipped.styles(self.bundle.manifest.model_id) or shipped.styles()
        if str(name) not in built_in:
            raise StylepressError(
                f"there is no style file at {name}; "
                f"give a picture, a saved code or one of {', '.join(built_in)}"
            )
        return replace(Style.load(built_in[str(name)]), name=f"the built-in style {name}")

    def built_in_styles(self) -> dict[str, Style]:
        """None, unless the bundle's weights are a shipped model's."""
        paths = shipped.styles(self.bundle.manifest.model_id)
        return {name: Style.load(path) for name, path in paths.items()}

    def look(self, style: Styles, **controls: Unpack[Controls]) -> Look:
        """Encode styles, read masks and check controls once, for use on many pictures."""
        if isinstance(style, Look):
            for layer in style.layers:
                layer.style.check_fits(self.bundle.manifest)
            if controls:
                raise TypeError("a Look has its controls already")
            return style
        styles = style if isinstance(style, Sequence) and not isinstance(style, str) else [style]
        weights, masks = controls.pop("weights", None), controls.pop("masks", None)
        weights = [1] * len(styles) if weights is None else weights
        masks = [None] * len(styles) if masks is None else masks
        one_each("weights", weights, len(styles))
        one_each("masks", masks, len(styles))
        layers = [
            Layer(self.encode_style(source), weight, None if mask is None else read_mask(mask))
            for source, weight, mask in zip(styles, weights, masks, strict=True)
        ]
        return Look(layers, **controls)  # type: ignore[misc]

    def stylize(
        self, content: PictureSource, style: Styles, **controls: Unpack[Controls]
    ) -> Image.Image:
        """Paint a file or a PIL image. The result is RGB, or RGBA for a transparent content."""
        look = self.look(style, **controls)
        return self.paint(read_picture(content), look)

    def stylize_array(self, frame: Pixels, style: Styles, **controls: Unpack[Controls]) -> Pixels:
        """Paint uint8 RGB pixels of shape [height, width, 3]."""
        look, size = self.look(style, **controls), checked(frame).shape[1::-1]
        canvas = look.canvas_size(look.output_size(size), self.bundle.manifest.max_pixels)
        if look.is_plain and size == look.output_size(size) == canvas == tile_size(
            self.backend, size
        ):
            painted: Pixels = self.backend.paint(
                frame[None], look.painting_layers[0].style.tensors
            )[PAINTED][0]
            return painted
        return np.array(self.paint(Image.fromarray(frame), look))

    def stylize_frames(
        self, frames: Iterable[Pixels], style: Styles, **controls: Unpack[Controls]
    ) -> Iterator[Pixels]:
        """Paint a clip's frames in turn, without flicker."""
        look, steadier = self.look(style, **controls), Steadier()
        return (
            np.array(self.paint(Image.fromarray(checked(frame)), look, steadier))
            for frame in frames
        )

    def stylize_video(
        self, source: StrPath, target: StrPath, style: Styles, **controls: Unpack[Controls]
    ) -> None:
        """Paint an MP4, MOV, WebM or GIF file into another. Needs the 'video' extra."""
        require("av", "video")
        from runtime.video import paint_video

        look = self.look(style, **controls)
        paint_video(Path(source), Path(target), lambda frames: self.stylize_frames(frames, look))

    def paint(
        self, picture: Image.Image, look: Look, steadier: Steadier | None = None
    ) -> Image.Image:
        check_masks(look, picture.size)
        size = look.output_size(picture.size)
        canvas_size = look.canvas_size(size, self.bundle.manifest.max_pixels)
        picture = resized(picture, size)
        if not look.strength:
            return picture
        photo = picture if picture.mode == "RGB" else picture.convert("RGB")
        # Whatever colours hide under transparent pixels must not reach the painting.
        canvas = resized(on_white(picture), canvas_size)
        steadier = steadier or Steadier()  # A first frame passes through it unchanged.
        steadied, paintings = steadier.steady_frame(canvas), []
        for layer in look.painting_layers:
            painting, context = paint_canvas(
                self.backend, steadied, layer.style.tensors, steadier.context, CONTEXT_MEMORY
            )
            paintings.append(painting)
        result = finish(photo, canvas, steadier.steady_paintings(paintings, context), look)
        if picture.mode == "RGBA":
            result.putalpha(picture.getchannel("A"))
        return result


def style_pixels(style: PictureSource | Pixels, max_side: int) -> Pixels:
    if isinstance(style, np.ndarray):
        if max(checked(style).shape) <= max_side:
            return style
        style = Image.fromarray(style)
    picture = read_opaque(style)
    return np.asarray(resized(picture, scaled(picture.size, min(1, max_side / max(picture.size)))))


def checked(frame: Pixels) -> Pixels:
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        found = (
            f"{frame.dtype} {frame.shape}"
            if isinstance(frame, np.ndarray)
            else type(frame).__name__
        )
        raise StylepressError(f"the array is {found}; give uint8 RGB of shape (height, width, 3)")
    check_pixels((frame.shape[1], frame.shape[0]), "the array")
    return frame

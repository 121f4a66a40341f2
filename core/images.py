"""Picture files as people have them, read as upright 8-bit sRGB."""

import io
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps

from core.errors import StylepressError, first_line
from core.files import StrPath, write_atomically

type Pixels = NDArray[np.uint8]
type PictureSource = StrPath | Image.Image
type Size = tuple[int, int]

MAX_PIXELS = 250_000_000
FORMATS = {
    ".jpg": "JPEG", ".jpeg": "JPEG", ".jpe": "JPEG", ".jfif": "JPEG", ".png": "PNG",
    ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF", ".avif": "AVIF", ".heic": "HEIF",
    ".heif": "HEIF", ".bmp": "BMP", ".gif": "GIF",
}  # fmt: skip
PICTURE_SUFFIXES = frozenset(FORMATS)
OPAQUE_FORMATS = ("JPEG", "BMP")
SAVE_OPTIONS: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 92},
    "PNG": {"compress_level": 1},
    "WEBP": {"quality": 92, "method": 2},
    "AVIF": {"quality": 85, "speed": 8},
    "HEIF": {"quality": 70},
}

pillow_heif.register_heif_opener()
# Pillow's own limit is below what cameras make; `check_pixels` takes its place.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(source: PictureSource) -> Image.Image:
    """An RGB picture, or RGBA where some of it is transparent, with no metadata."""
    name = "the picture" if isinstance(source, Image.Image) else source
    try:
        if isinstance(source, Image.Image):
            check_pixels(source.size, name)
            return normalise(ImageOps.exif_transpose(source))
        with Path(source).open("rb") as file:
            # The formats are named, since others (EPS) would run programs on the user's file.
            image = Image.open(file, formats=list(dict.fromkeys(FORMATS.values())))
            check_pixels(image.size, name)
            rescale_transparent_key(image)
            ImageOps.exif_transpose(image, in_place=True)
            return normalise(image)
    except FileNotFoundError as error:
        raise StylepressError(f"there is no picture at {name}; check the path") from error
    except Image.DecompressionBombError as error:
        raise too_large(name) from error
    except Image.UnidentifiedImageError as error:
        raise StylepressError(
            f"{name} is not a picture; give a JPEG, PNG, WebP, TIFF, AVIF, HEIC, BMP or GIF file"
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise StylepressError(
            f"{name} cannot be read ({first_line(error)}); copy or save it again"
        ) from error


def read_opaque(source: PictureSource) -> Image.Image:
    return on_white(read_picture(source))


def on_white(picture: Image.Image) -> Image.Image:
    if picture.mode == "RGB":
        return picture
    paper = Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    return paper


def too_large(name: StrPath) -> StylepressError:
    return StylepressError(
        f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels; make it smaller"
    )


def check_pixels(size: Size, name: StrPath) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise too_large(name)
    if 0 in size:
        raise StylepressError(f"{name} has no pixels; give one of at least 1x1")


def rescale_transparent_key(image: Image.Image) -> None:
    """Pillow scales a 16-bit PNG's colours to 8 bits, but not the one marked as transparent."""
    key = image.info.get("transparency")
    if image.format == "PNG" and key and image.tile[0].args == "RGB;16B":  # type: ignore[attr-defined]
        image.info["transparency"] = tuple(value >> 8 for value in key)


def normalise(image: Image.Image) -> Image.Image:
    profile, alpha = image.info.get("icc_profile"), None
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips deep greys where it should scale them.
        values = np.asarray(image)
        if "transparency" in image.info:
            alpha = Image.fromarray(values != image.info["transparency"]).convert("L")
        scale = np.float32(255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray((values * scale).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if profile and (transform := to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None and alpha.getextrema()[0] != 255:
        image.putalpha(alpha)
    # A copy is a plain image, which remembers no file and no EXIF.
    image = image.copy() if image.format else image
    image.info = {}
    return image


@lru_cache(maxsize=8)
def to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to do: for sRGB itself, and for a profile that is damaged or is for
    another kind of picture, which viewers ignore too."""
    srgb = ImageCms.createProfile("sRGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # Most cameras embed sRGB, and converting takes longer than decoding.
    cube = (17 * np.indices((16, 16, 16), np.uint8)).T.reshape(64, 64, 3)
    if mode == "RGB" and np.allclose(
        np.asarray(transform.apply(Image.fromarray(cube))), cube, 0, 1
    ):
        return None
    return transform


def resized(picture: Image.Image, size: Size) -> Image.Image:
    if picture.size == size:
        return picture
    return picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def encode_picture(picture: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    try:
        (on_white(picture) if kind in OPAQUE_FORMATS else picture).save(
            buffer, kind, **SAVE_OPTIONS.get(kind, {})
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise StylepressError(
            f"the result cannot be saved as {kind} ({first_line(error)}); use PNG"
        ) from error
    return buffer.getvalue()


def write_picture(picture: Image.Image, path: Path) -> None:
    write_atomically(path, encode_picture(picture, FORMATS[path.suffix.lower()]))

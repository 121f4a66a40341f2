"""What one visitor is working on."""

import hashlib
import shutil
import uuid
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from PIL import Image

from core.files import write_atomically
from core.images import encode_picture, read_picture, resized, write_picture
from core.ratings import append_rating
from runtime import Style, Stylizer
from runtime.controls import LARGE_PICTURE_CANVAS, Look
from runtime.styles import SUFFIX

# A browser may still be fetching one of the last few.
PREVIEWS_KEPT = 4


@dataclass(frozen=True)
class Shown:
    photo: Image.Image
    look: Look
    result: Image.Image


class Easel:
    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / uuid.uuid4().hex
        self.source: Path | None = None
        self.photo: Image.Image | None = None
        self.before = ""
        # What gives the download the strokes that the preview showed.
        self.brush_factor = 1.0
        self.own_style: Style | None = None
        self.shown: Shown | None = None
        self.previews: deque[Path] = deque()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def set_photo(self, stylizer: Stylizer, source: Path, look: Look) -> None:
        """Previews have a bounded size, which keeps them quick."""
        photo, plain = read_picture(source), Look(look.layers)
        self.clear()
        limit = stylizer.bundle.manifest.max_pixels
        self.photo = resized(photo, plain.canvas_size(photo.size, min(limit, LARGE_PICTURE_CANVAS)))
        self.brush_factor = plain.canvas_size(photo.size, limit)[0] / self.photo.width
        self.source, self.before = source, str(self.publish(self.photo))

    def publish(self, picture: Image.Image, name: str = "preview") -> Path:
        path = (
            self.folder / uuid.uuid4().hex / f"{name}{'.png' if picture.mode == 'RGBA' else '.jpg'}"
        )
        write_picture(picture, path)
        return path

    def preview(self, stylizer: Stylizer, look: Look) -> tuple[str, str]:
        """The files of the photo and of its painting."""
        assert self.photo
        self.shown = Shown(self.photo, look, stylizer.paint(self.photo, look))
        self.previews.append(self.publish(self.shown.result))
        if len(self.previews) > PREVIEWS_KEPT:
            shutil.rmtree(self.previews.popleft().parent, ignore_errors=True)
        return self.before, str(self.previews[-1])

    def full_size(self, stylizer: Stylizer) -> Path:
        assert self.source and self.shown
        look = replace(self.shown.look, brush_size=self.shown.look.brush_size * self.brush_factor)
        return self.publish(stylizer.stylize(self.source, look), f"{self.source.stem[:80]}-painted")

    def rate(self, ratings: Path, stars: int) -> None:
        """The pictures are on disk before the row that names them."""
        assert self.shown

        def keep(data: bytes, suffix: str) -> str:
            name = f"pictures/{hashlib.sha256(data).hexdigest()[:20]}{suffix}"
            write_atomically(ratings.parent / name, data, durable=True)
            return name

        content, output = (
            keep(encode_picture(p, "JPEG"), ".jpg") for p in (self.shown.photo, self.shown.result)
        )
        style = keep(self.shown.look.layers[0].style.to_bytes(), SUFFIX)
        with FileLock(ratings.with_name(f".{ratings.name}.lock")):
            append_rating(ratings, content, style, output, stars)

"""Which file becomes which, and which of them are done already."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from core.errors import StylepressError
from core.files import find_files
from core.images import PICTURE_SUFFIXES, write_picture
from runtime.controls import Look
from runtime.stylizer import Stylizer

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".webm"})
SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES
LEDGER = ".stylepress-done"


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path

    @property
    def is_video(self) -> bool:
        if self.source.suffix.lower() != ".gif":
            return self.source.suffix.lower() in VIDEO_SUFFIXES
        try:
            with Image.open(self.source, formats=["GIF"]) as gif:
                return bool(getattr(gif, "is_animated", False))
        except OSError, ValueError, EOFError, IndexError, Image.DecompressionBombError:
            return False  # Reading it as a picture says what is wrong.

    def run(self, stylizer: Stylizer, look: Look) -> None:
        if self.is_video:
            stylizer.stylize_video(self.source, self.target, look)
        elif self.target.suffix.lower() in PICTURE_SUFFIXES:
            write_picture(stylizer.stylize(self.source, look), self.target)
        else:
            raise StylepressError(
                f"a picture cannot be written as {self.target.name}; "
                "end -o with .jpg, .png, .webp, .tif or .avif"
            )


def is_single(contents: Sequence[Path], output: Path) -> bool:
    """One file in and one file out, as opposed to anything into a folder."""
    names_a_file = bool(output.suffix) and not output.is_dir()
    return len(contents) == 1 and not contents[0].is_dir() and names_a_file


def folder_jobs(contents: Sequence[Path], output: Path) -> list[Job]:
    """Each result keeps its source's name, suffix and place below the sources' common folder."""
    if output.is_file() or (output.suffix.lower() in SUFFIXES and not output.is_dir()):
        raise StylepressError(
            f"{output} names a file, but there are several inputs; give -o a folder"
        )
    if not any(path.exists() for path in contents):
        raise StylepressError(f"there is no file or folder at {contents[0]}; check the path")
    # Not resolved: a link keeps its own name and place.
    contents = [Path(os.path.normpath(path.absolute())) for path in contents]
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in contents]))
    results = output.resolve()
    sources: dict[Path, None] = {}
    for path in contents:
        if not path.is_dir():
            sources[path] = None
            continue
        found = find_files(path, SUFFIXES)
        if results != path.resolve() and results.is_relative_to(path.resolve()):
            found = [source for source in found if not source.resolve().is_relative_to(results)]
            if any(results.glob("*")) and not (results / LEDGER).exists():
                raise StylepressError(
                    f"{output} is inside {path} and holds other files; choose an empty or new -o"
                )
        sources |= dict.fromkeys(found)
    if not sources:
        raise StylepressError(f"there are no pictures or videos in {contents[0]}; check the path")
    return [Job(source, output.absolute() / source.relative_to(root)) for source in sources]


def fingerprint(stylizer: Stylizer, look: Look) -> bytes:
    """Of all that a result depends on, other than its source."""
    controls = (look.strength, look.keep_colors, look.size, look.brush_size)
    digest = hashlib.sha256(
        repr((stylizer.bundle.manifest.files, str(stylizer), controls)).encode()
    )
    for layer in look.layers:
        digest.update(
            layer.style.to_bytes() + repr((layer.weight, layer.mask and layer.mask.size)).encode()
        )
        digest.update(layer.mask.tobytes() if layer.mask else b"")
    return digest.digest()


class Ledger:
    """One line for each finished job: a hash of the settings and of both files' identities.

    A changed setting, source or result changes the hash, and a torn line matches nothing.
    """

    def __init__(self, folder: Path, settings: bytes) -> None:
        self.folder, self.settings = folder.absolute(), settings
        self.path = folder / LEDGER
        folder.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.done = set(self.path.read_bytes().split())
        self.sources: dict[Job, object] = {}

    def entry(self, job: Job) -> bytes:
        # The source as it was before painting began, should it change meanwhile.
        source = self.sources.setdefault(job, (job.source.resolve(), stamp(job.source)))
        facts = (source, job.target.relative_to(self.folder), stamp(job.target))
        return hashlib.sha256(self.settings + ascii(facts).encode()).hexdigest().encode()

    def __contains__(self, job: Job) -> bool:
        return self.entry(job) in self.done

    def record(self, job: Job) -> None:
        with self.path.open("ab") as file:
            file.write(b"\n" + self.entry(job))


def stamp(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns

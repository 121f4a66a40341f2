"""Painting video files. Decoding, painting and encoding each have a thread."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from pathlib import Path

import av
from tqdm import tqdm

from core.errors import StylepressError
from core.files import atomic, refuse_overwriting
from core.images import Pixels
from runtime.video.reading import Frame, Item, Reader
from runtime.video.writing import Writer, target_format

# Items in flight between two threads. It bounds memory, whatever the clip's length.
DEPTH = 4

type PaintFrames = Callable[[Iterable[Pixels]], Iterator[Pixels]]


def paint_video(source: Path, target: Path, paint: PaintFrames) -> None:
    refuse_overwriting([target], [source])
    kind = target_format(target)
    with (
        closing(Reader(source)) as reader,
        atomic(target) as draft,
        closing(ahead(reader.items(kind.audio_copied))) as decoded,
        closing(ahead(painted(decoded, paint))) as items,
        tqdm(
            total=reader.video.frames or None,
            desc=source.name,
            unit="frame",
            leave=False,
            disable=None,
        ) as bar,
    ):
        try:
            with closing(Writer(draft, kind, reader)) as writer:
                for item in items:
                    writer.write(item)
                    bar.update(isinstance(item, Frame))
                writer.flush()
        except av.FFmpegError as error:
            raise StylepressError(
                f"{target} cannot be written ({error.strerror}); "
                "check the free space, or try another format"
            ) from error


def painted(items: Iterable[Item], paint: PaintFrames) -> Iterator[Item]:
    """Paint the frames among `items`. A frame comes out first, since the writer needs its size."""
    waiting: deque[Item] = deque()

    def frames() -> Iterator[Pixels]:
        for item in items:
            waiting.append(item)
            if isinstance(item, Frame):
                yield item.pixels

    for pixels in paint(frames()):
        frame = waiting.pop()
        assert isinstance(frame, Frame)
        yield frame._replace(pixels=pixels)
        while waiting:
            yield waiting.popleft()
    yield from waiting


def ahead[T](items: Iterator[T]) -> Generator[T]:
    """Run an iterator in a thread of its own, a few items ahead of its consumer."""
    pool = ThreadPoolExecutor(1)
    results = pool.map(lambda source: next(source, None), repeat(items), buffersize=DEPTH)
    try:
        while (item := next(results)) is not None:
            yield item
    finally:
        pool.shutdown(cancel_futures=True)

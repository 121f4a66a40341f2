"""Frames and sound into a file that browsers play."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from PIL import Image, ImageChops, ImageStat

from core.errors import StylepressError
from core.images import Pixels
from runtime.video.reading import ACCURATE, Frame, Item, Reader, is_in


@dataclass(frozen=True)
class Format:
    container: str
    codec: str
    options: dict[str, str] = field(default_factory=dict)
    # Sound in these codecs is copied as it is. Other sound is encoded with `audio_encoder`.
    audio_copied: tuple[str, ...] = ()
    audio_encoder: str = ""


H264 = {"crf": "18", "preset": "veryfast"}
VP9 = {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
MP4 = Format("mp4", "libx264", H264, ("aac", "mp3"), "aac")
FORMATS = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": Format("mov", "libx264", H264, ("aac", "mp3"), "aac"),
    ".webm": Format("webm", "libvpx-vp9", VP9, ("opus", "vorbis"), "libopus"),
    ".gif": Format("gif", "gif"),
}
GIF_TICK = Fraction(1, 100)
# Browsers show any shorter frame for a tenth of a second.
GIF_SHORTEST_TICKS = 2
BT709_MATRIX = 1


def target_format(target: Path) -> Format:
    if target.suffix.lower() not in FORMATS:
        raise StylepressError(
            f"a video cannot be written as {target.name}; end -o with {', '.join(FORMATS)}"
        )
    return FORMATS[target.suffix.lower()]


class Writer:
    """Nothing of the source's metadata, such as where it was filmed, is copied."""

    def __init__(self, path: Path, kind: Format, reader: Reader) -> None:
        self.kind, self.reader = kind, reader
        options = {"movflags": "+faststart"} if kind.codec == "libx264" else {}
        self.container = av.open(str(path), "w", kind.container, container_options=options)
        self.video: Any = self.container.add_stream(kind.codec, reader.rate, dict(kind.options))
        self.video.codec_context.thread_type = "AUTO"
        self.palette = SteadyPalette() if kind.codec == "gif" else None
        self.time_base = self.video.time_base = self.video.codec_context.time_base = (
            GIF_TICK if self.palette else reader.time_base
        )
        self.audio = {
            source.index: self.add_audio(source) for source in reader.audio if kind.audio_copied
        }
        self.durations: dict[int, int] = {}
        self.latest: int | None = None

    def close(self) -> None:
        self.container.close()

    def add_audio(self, source: av.AudioStream) -> Any:
        if is_in(source, self.kind.audio_copied):
            return self.container.add_stream_from_template(source)
        layout = "mono" if source.codec_context.channels == 1 else "stereo"
        return self.container.add_stream(
            self.kind.audio_encoder, 48_000, layout=layout, bit_rate=160_000
        )

    def write(self, item: Item) -> None:
        if isinstance(item, Frame):
            self.write_frame(item)
        elif isinstance(item.data, av.Packet):
            item.data.stream = self.audio[item.track]
            self.container.mux(item.data)
        else:
            self.container.mux(self.audio[item.track].encode(item.data))

    def write_frame(self, item: Frame) -> None:
        pts, duration = (round(time * self.reader.time_base / self.time_base) for time in item[1:])
        if self.palette and self.latest is not None and pts < self.latest + GIF_SHORTEST_TICKS:
            return
        frame = self.palette(item.pixels) if self.palette else self.to_yuv(item.pixels)
        if self.latest is None:
            self.describe_stream(frame)
        frame.pts, frame.time_base = pts, self.time_base
        self.latest, self.durations[pts] = pts, duration
        self.mux_video(frame)

    def mux_video(self, frame: av.VideoFrame | None) -> None:
        for packet in self.video.encode(frame):
            # Encoders drop durations, and without one the last frame would be cut short.
            packet.duration = self.durations.pop(packet.pts, 0)
            self.container.mux(packet)

    def to_yuv(self, pixels: Pixels) -> av.VideoFrame:
        if self.kind.codec == "libx264":
            # Browsers play H.264 only with halved chroma, which needs even sides.
            pixels = np.pad(pixels, [(0, size % 2) for size in pixels.shape[:2]] + [(0, 0)], "edge")
        full_range = self.reader.video.codec_context.color_range == ColorRange.JPEG
        return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.JPEG if full_range else ColorRange.MPEG,
            interpolation=ACCURATE,
        )

    def describe_stream(self, first: av.VideoFrame) -> None:
        codec = self.video.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, first.format.name
        if self.palette:
            return
        codec.color_range, codec.colorspace = first.color_range, BT709_MATRIX
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        if aspect := self.reader.video.sample_aspect_ratio:
            codec.sample_aspect_ratio = 1 / aspect if self.reader.quarter_turns % 2 else aspect

    def flush(self) -> None:
        self.mux_video(None)
        for source in self.reader.audio if self.audio else ():
            if not is_in(source, self.kind.audio_copied):
                self.container.mux(self.audio[source.index].encode(None))


class SteadyPalette:
    """A GIF's colours, kept for as long as they fit: a new set for each frame would flicker."""

    def __init__(self) -> None:
        self.colours: Image.Image | None = None
        self.tolerated_error = 0.0

    def __call__(self, pixels: Pixels) -> av.VideoFrame:
        picture = Image.fromarray(pixels)
        indexed, error = self.apply(picture) if self.colours else (picture, np.inf)
        if error > self.tolerated_error:
            # One entry stays free, with which the encoder marks unchanged pixels.
            self.colours = picture.quantize(255)
            indexed, error = self.apply(picture)
            self.tolerated_error = 1.3 * error + 0.5
        rgb = np.reshape(indexed.getpalette() or [], (-1, 3))[:255]
        argb = np.zeros((256, 4), np.uint8)
        argb[: len(rgb), 0], argb[: len(rgb), 1:] = 255, rgb
        return av.VideoFrame.from_ndarray((np.asarray(indexed), argb), "pal8")

    def apply(self, picture: Image.Image) -> tuple[Image.Image, float]:
        indexed = picture.quantize(palette=self.colours, dither=Image.Dither.NONE)
        return indexed, max(
            ImageStat.Stat(ImageChops.difference(picture, indexed.convert("RGB"))).mean
        )

"""A clip as upright sRGB frames, and its sound."""

from collections.abc import Collection, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.filter
import numpy as np
from av.video.reformatter import Colorspace, ColorTrc, Interpolation
from PIL import Image

from core.errors import StylepressError
from core.images import Pixels, check_pixels, on_white

# Named, since other demuxers (playlists) would follow a file's references to other files and hosts.
CONTAINERS = "mov,mp4,matroska,webm,gif"
HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
UNSPECIFIED_MATRIX = 2
ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Frame(NamedTuple):
    pixels: Pixels
    # In the source stream's time base.
    pts: int
    duration: int


class Sound(NamedTuple):
    """A packet to copy or a frame to encode, of the source's stream numbered `track`."""

    track: int
    data: Any


type Item = Frame | Sound


def is_in(stream: av.stream.Stream, codecs: Collection[str]) -> bool:
    context = stream.codec_context
    return context is not None and context.codec.canonical_name in codecs


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise StylepressError(f"there is no video at {path}; check the path")
        try:
            self.container = av.open(
                str(path.resolve()), container_options={"format_whitelist": CONTAINERS}
            )
        except av.FFmpegError as error:
            raise self.damaged(error.strerror) from error
        video = self.container.streams.best("video")
        if not isinstance(video, av.VideoStream) or video.codec_context is None:
            self.close()
            raise self.damaged("no video stream that can be decoded")
        self.video = video
        video.codec_context.thread_type = "AUTO"
        self.time_base = video.time_base or Fraction(1, 1000)
        self.rate = video.guessed_rate or Fraction(25)
        # Phones add tracks, such as spatial audio, for which there is no decoder.
        self.audio = [stream for stream in self.container.streams.audio if stream.codec_context]
        self.quarter_turns = 0
        self.tone_mapper: av.filter.Graph | None = None

    def close(self) -> None:
        self.container.close()

    def damaged(self, cause: str | None) -> StylepressError:
        return StylepressError(
            f"{self.path} is damaged or is not an MP4, MOV, WebM or GIF video ({cause}); "
            "copy or save it again"
        )

    def items(self, audio_copied: Collection[str]) -> Iterator[Item]:
        """Sound in a codec of `audio_copied` stays in packets; other sound is decoded."""
        latest, end = None, 0.0
        usual_duration = max(1, round(1 / (self.rate * self.time_base)))
        try:
            for packet in self.container.demux():
                stream = packet.stream
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if stream is self.video:
                    for frame in self.video.decode(packet):
                        # Encoders refuse a time that does not advance.
                        earliest = 0 if latest is None else latest + usual_duration
                        latest = (
                            earliest
                            if frame.pts is None or (latest is not None and frame.pts <= latest)
                            else frame.pts
                        )
                        yield Frame(self.to_rgb(frame), latest, frame.duration or usual_duration)
                elif stream in self.audio and audio_copied:
                    if not is_in(stream, audio_copied):
                        yield from (Sound(stream.index, frame) for frame in packet.decode())
                    elif packet.size:
                        yield Sound(stream.index, packet)
        except av.FFmpegError as error:
            raise self.damaged(error.strerror) from error
        if latest is None:
            raise self.damaged("no frames")
        # A truncated file simply ends, with no error.
        if end + 1 < (declared := (self.container.duration or 0) / av.time_base):
            raise self.damaged(f"it ends after {end:.1f} of {declared:.1f} s")

    def to_rgb(self, frame: av.VideoFrame) -> Pixels:
        check_pixels((frame.width, frame.height), self.path)
        self.quarter_turns = round(frame.rotation / 90)
        if frame.color_trc in HDR_TRANSFERS:
            frame = self.tone_map(frame)
        # Players take an untagged HD clip for BT.709, and a smaller one for BT.601.
        untagged_hd = frame.colorspace == UNSPECIFIED_MATRIX and frame.height >= 720
        transparent = any(component.is_alpha for component in frame.format.components)
        pixels: Any = frame.to_ndarray(
            format="rgba" if transparent else "rgb24",
            src_colorspace=Colorspace.ITU709 if untagged_hd else None,
            src_color_range=frame.color_range,
            interpolation=ACCURATE,
        )
        if transparent:
            pixels = np.asarray(on_white(Image.fromarray(pixels)))
        return np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))

    def tone_map(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Phones film in HDR by default, and it looks washed out when read as sRGB."""
        if self.tone_mapper is None:
            graph = self.tone_mapper = av.filter.Graph()
            source = (
                f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base={self.time_base}"
                f":colorspace={frame.colorspace}:range={frame.color_range}"
            )
            graph.link_nodes(
                graph.add("buffer", source),
                graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"),
                graph.add("format", "rgb24"),
                graph.add("buffersink"),
            ).configure()
        self.tone_mapper.vpush(frame)
        return self.tone_mapper.vpull()

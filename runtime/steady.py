"""Keeping a clip's painting still where the scene is."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageStat

from runtime.tiles import Context

CELL = 4
# A cell that differs from the held one by less than the first, in grey levels, is noise;
# by more than the second, it is motion.
NOISE, MOTION = 4, 10
# A mean difference above this is a new scene.
CUT = 25
# Brightness that changes by more than this share in a frame is a fade, which the paint must follow.
FADE = 0.12
# The share of a new frame that still regions take in, so that nothing lingers.
LEAK = 0.1
CONTEXT_MEMORY = 0.9
# In cells. A thing changes the paint around it too, and held paint there would trail behind it.
WAKE = 3


def ramp(low: float, high: float, start: float = 0) -> list[int]:
    return [round(255 * float(np.interp(value, (low, high), (start, 1)))) for value in range(256)]


MOVING, LEAKY, NEAR_MOTION = ramp(NOISE, MOTION), ramp(0, 255, LEAK), ramp(30, 120)


class Steadier:
    """A model magnifies its input's noise. So where nothing moves, frames are averaged on their
    way in, and the paint may change by one grey level a frame on its way out."""

    def __init__(self) -> None:
        self.frame: Image.Image | None = None
        self.context: Context = None
        self.paintings: Sequence[Image.Image] = ()
        self.live = Image.new("L", (1, 1))

    def restart(self, frame: Image.Image) -> Image.Image:
        self.frame, self.context, self.paintings = frame, None, ()
        return frame

    def steady_frame(self, frame: Image.Image) -> Image.Image:
        held = self.frame
        if held is None or held.size != frame.size:
            return self.restart(frame)
        # A camera that adjusts its exposure moves nothing.
        now, before = (np.asarray(x.reduce(4 * CELL), np.float32) + 1 for x in (frame, held))
        gain = float(np.median(now / before))
        if abs(gain - 1) > FADE or mean(change(frame, held)) > CUT:
            return self.restart(frame)
        held = held.point([min(255, round(gain * value)) for value in range(256)] * 3)
        self.context = None if self.context is None else np.float32(gain) * self.context

        moving = change(frame, held).point(MOVING).filter(ImageFilter.MaxFilter(3))
        near = moving.filter(ImageFilter.BoxBlur(WAKE)).point(NEAR_MOTION)
        intake, self.live = (
            cells.resize(frame.size, Image.Resampling.BILINEAR)
            for cells in (moving.point(LEAKY), ImageChops.lighter(moving, near))
        )
        self.frame = Image.composite(frame, held, intake)
        return self.frame

    def steady_paintings(
        self, paintings: Sequence[Image.Image], context: Context
    ) -> Sequence[Image.Image]:
        if self.paintings:
            paintings = [
                self.approach(*pair) for pair in zip(self.paintings, paintings, strict=True)
            ]
        self.paintings, self.context = paintings, context
        return paintings

    def approach(self, held: Image.Image, new: Image.Image) -> Image.Image:
        step = [int(gap > MOTION) for gap in range(256)] * 3
        up, down = (ImageChops.subtract(a, b).point(step) for a, b in ((new, held), (held, new)))
        return Image.composite(new, ImageChops.subtract(ImageChops.add(held, up), down), self.live)


def change(a: Image.Image, b: Image.Image) -> Image.Image:
    """For each cell, the largest of its channels' mean differences."""
    red, green, blue = ImageChops.difference(a, b).reduce(CELL).split()
    return ImageChops.lighter(ImageChops.lighter(red, green), blue)


def mean(grey: Image.Image) -> float:
    return ImageStat.Stat(grey).mean[0]

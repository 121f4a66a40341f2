"""Keeping a clip's painting still where the scene is."""

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageStat

from runtime.tiles import Context

CELL = 4
# A cell that differs from the held one by less than the first, in grey levels, is noise;
# by more than the second, it is motion.
NOISE, MOTION = 3, 7
# The share of a new frame that still regions take in, so that nothing lingers.
LEAK = 0.1
# A mean difference above this is a new scene.
CUT = 25
CONTEXT_MEMORY = 0.9
OPACITY = [
    round(255 * float(np.interp(change, (NOISE, MOTION), (LEAK, 1)))) for change in range(256)
]


class Steadier:
    """The model is deterministic, so a painting flickers only by magnifying its input's noise.

    Steadying the input, not the output, means that old paint is never laid over a new frame.
    """

    def __init__(self) -> None:
        self.held: Image.Image | None = None
        self.context: Context = None

    def __call__(self, frame: Image.Image) -> Image.Image:
        if self.held is not None and self.held.size == frame.size:
            red, green, blue = ImageChops.difference(frame, self.held).reduce(CELL).split()
            change = ImageChops.lighter(ImageChops.lighter(red, green), blue)
            if ImageStat.Stat(change).mean[0] < CUT:
                # Widened, so that a moving thing's faint rim moves with it.
                opacity = change.filter(ImageFilter.MaxFilter(3)).point(OPACITY)
                self.held = Image.composite(
                    frame, self.held, opacity.resize(frame.size, Image.Resampling.BILINEAR)
                )
                return self.held
        self.held, self.context = frame, None
        return frame

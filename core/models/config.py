"""What a model is made of, and the named presets."""

from dataclasses import dataclass
from typing import Literal

from core.bundle import PATCH

Position = Literal["ppe-attention", "ppe-concat", "cape", "sinusoidal", "none"]


@dataclass(frozen=True)
class ModelConfig:
    preset: str
    family: Literal["pyramid", "tggan"] = "pyramid"
    width: int = 512
    heads: int = 8
    hidden: int = 2048
    encoder_layers: int = 3
    decoder_layers: int = 3
    position: Position = "ppe-attention"
    # The pyramid's windows in pixels, and the width of the CNN on each.
    windows: tuple[int, ...] = (64, 128, 256)
    position_width: int = 128
    # StyTr2 adds positions to Q and K in every layer, gives each cross-attention keys and values
    # of its own, and ends in a norm.
    stytr2_wiring: bool = False
    # Output channels of the image decoder's convolutions at 1/8, 1/4, 1/2 and full size.
    image_decoder: tuple[tuple[int, ...], ...] = ((256,), (128,), (64,), ())
    # Channels of a convolutional stem at 1/2 and 1/4 size, which the image decoder also reads.
    # Empty: one linear projection of each patch.
    stem: tuple[int, ...] = ()
    # Side of the thumbnail that stands for the whole content picture. 0: attend to all of it.
    context_size: int = 0
    # Side of the grid of style tokens that is kept. 0: keep them all.
    style_grid: int = 0
    # Style statistics modulate the image decoder and colour its output.
    modulated: bool = False
    # AdaIN takes any smaller deviation for this one. With 0, a trained tggan-lite magnifies the
    # rounding errors of a blank picture a thousand times.
    min_deviation: float = 0

    @property
    def stride(self) -> int:
        """Pictures are padded to a multiple of this, the coarsest cell that the model pools."""
        return max(self.windows) // 4 if self.position.startswith("ppe") else PATCH


PRESETS = {
    config.preset: config
    for config in (
        ModelConfig("pyramid"),
        ModelConfig(
            "pyramid-lite",
            width=96,
            heads=3,
            hidden=192,
            encoder_layers=1,
            decoder_layers=1,
            position="ppe-concat",
            windows=(32, 64, 128),
            position_width=16,
            image_decoder=((96, 96), (48, 48, 48), (32, 16), ()),
            stem=(32, 48),
            context_size=32,
            style_grid=12,
            modulated=True,
        ),
        ModelConfig(
            "stytr2",
            position="cape",
            stytr2_wiring=True,
            image_decoder=((256,), (256, 256, 256, 128), (128, 64), (64,)),
        ),
        ModelConfig(
            "tggan",
            family="tggan",
            encoder_layers=0,
            decoder_layers=4,
            position="sinusoidal",
            image_decoder=((256, 256, 256), (128, 128), (64, 64), ()),
            stem=(64, 128),
            modulated=True,
        ),
        ModelConfig(
            "tggan-lite",
            family="tggan",
            width=96,
            heads=3,
            hidden=192,
            encoder_layers=0,
            decoder_layers=2,
            # Sinusoids would tie the painting to where in the frame a thing stands.
            position="ppe-concat",
            windows=(32, 64),
            position_width=16,
            image_decoder=((96, 96), (48, 48, 48), (32, 16), ()),
            stem=(32, 48),
            context_size=48,
            style_grid=12,
            modulated=True,
            min_deviation=2,
        ),
    )
}

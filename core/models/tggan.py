"""TG-GAN's encoder, transformer and generator. Its discriminators are in `core.training`."""

from torch import Tensor

from core.models.config import ModelConfig
from core.models.convolutions import ImageDecoder, Stem
from core.models.grids import pad_to_multiple, to_grid, to_tokens
from core.models.modulation import Modulator
from core.models.positions import positional_encoding
from core.models.styler import StyleCode, Styler
from core.models.transformer import Decoder


class TGGAN(Styler):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.encoder = Stem(config)
        self.position = positional_encoding(config)
        self.transformer = Decoder(config, gated=True)
        self.generator = ImageDecoder(config, adain=True)
        self.modulator = Modulator(config, self.generator.modulation_size)

    def with_positions(self, grid: Tensor) -> Tensor:
        return grid if self.position is None else grid + self.position(grid)

    def describe(self, style: Tensor, palette: Tensor | None) -> StyleCode:
        grids = self.encoder(pad_to_multiple(style, self.config.stride))
        code = self.transformer.remember(self.style_tokens(self.with_positions(grids[-1])))
        return code | {"modulation": self.modulator(grids, palette)}

    def paint(self, content: Tensor, code: StyleCode, context: Tensor | None) -> Tensor:
        pyramids = []
        for picture in [content] if context is None else [content, context]:
            *skips, grid = self.encoder(picture)
            fused = self.transformer(to_tokens(self.with_positions(grid)), code, None)
            pyramids.append([*skips, to_grid(fused, grid)])
        return self.generator(pyramids, code["modulation"])

"""PyramidStyler, of which StyTr2 and the lite model are configurations."""

from torch import Tensor

from core.bundle import PATCH
from core.models.config import ModelConfig
from core.models.convolutions import ImageDecoder, PatchEmbedding, Stem
from core.models.grids import pad_to_multiple, to_grid, to_tokens
from core.models.modulation import Modulator
from core.models.positions import positional_encoding
from core.models.styler import StyleCode, Styler
from core.models.transformer import Decoder, Encoder, with_position


class PyramidStyler(Styler):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.embed = Stem(config) if config.stem else PatchEmbedding(config)
        self.position = positional_encoding(config)
        self.content_encoder = Encoder(config)
        self.style_encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.image_decoder = ImageDecoder(config)
        if config.modulated:
            # Content and style want different things of a stem this small.
            self.embed_style = type(self.embed)(config)
            self.modulator = Modulator(config, self.image_decoder.modulation_size)

    def describe(self, style: Tensor, palette: Tensor | None) -> StyleCode:
        embed = self.embed if palette is None else self.embed_style
        grids = embed(pad_to_multiple(style, PATCH))
        code = self.decoder.remember(self.style_encoder(self.style_tokens(grids[-1])))
        return code if palette is None else code | {"modulation": self.modulator(grids, palette)}

    def paint(self, content: Tensor, code: StyleCode, context: Tensor | None) -> Tensor:
        *skips, grid = self.embed(content)
        position = None if self.position is None else self.position(grid)
        if not self.config.stytr2_wiring:
            grid, position = with_position(grid, position), None
        tokens, position = to_tokens(grid), None if position is None else to_tokens(position)
        context_tokens = None if context is None else to_tokens(self.embed(context)[-1])
        tokens = self.content_encoder(tokens, position, context_tokens)
        tokens = self.decoder(tokens, code, position)
        return self.image_decoder([[*skips, to_grid(tokens, grid)]], code.get("modulation"))

"""What export, training and users see of any model."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from core.models.colour import Palette, Standardise, colourise
from core.models.config import ModelConfig
from core.models.grids import average_to, pad_to_multiple, sample_to, to_tokens

type StyleCode = dict[str, Tensor]


class Styler(nn.Module, ABC):
    """Pictures are float RGB [B, 3, H, W] in 0..1, of any size. The output is not clamped."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.standardise = Standardise()
        self.palette = Palette() if config.modulated else None

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        return self.stylize(content, self.encode_style(style))

    def encode_style(self, style: Tensor) -> StyleCode:
        """All that depends on the style alone. Every tensor has the batch first."""
        if self.palette is None:
            return self.describe(style, None)
        palette = self.palette(style)
        centred = 4 * (style - palette[:, 0, :, None, None])
        return self.describe(centred, palette) | {"palette": palette}

    def encode_context(self, content: Tensor) -> Tensor | None:
        """The thumbnail through which a local model sees the whole picture."""
        return average_to(content, self.config.context_size) if self.config.context_size else None

    def stylize(self, content: Tensor, code: StyleCode, context: Tensor | None = None) -> Tensor:
        """Pass a `context` to share it between the tiles of a picture or the frames of a clip."""
        batch, _, height, width = content.shape
        code = {name: tensor.expand(batch, *tensor.shape[1:]) for name, tensor in code.items()}
        context = self.encode_context(content) if context is None else context
        if context is not None:
            content = self.standardise(content, context)
            context = self.standardise(context, context)
        image = self.paint(pad_to_multiple(content, self.config.stride), code, context)
        image = image.narrow(2, 0, height).narrow(3, 0, width)
        return image if self.palette is None else colourise(image, code["palette"])

    def style_tokens(self, grid: Tensor) -> Tensor:
        cells = self.config.style_grid
        return to_tokens(sample_to(grid, cells) if cells else grid)

    @abstractmethod
    def describe(self, style: Tensor, palette: Tensor | None) -> StyleCode:
        """The architecture's own part of the style code."""

    @abstractmethod
    def paint(self, content: Tensor, code: StyleCode, context: Tensor | None) -> Tensor:
        """The architecture itself, on a picture whose sides are multiples of the stride."""

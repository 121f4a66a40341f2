"""Post-norm transformer layers whose keys and values can be computed ahead of time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.models.config import ModelConfig

type KeysValues = tuple[Tensor, Tensor]


def with_position(tokens: Tensor, position: Tensor | None) -> Tensor:
    return tokens if position is None else tokens + position


class Memory(nn.Module):
    """Projects tokens [B, N, C] to the keys and values that others attend to."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)

    def forward(self, tokens: Tensor, position: Tensor | None = None) -> KeysValues:
        return self.key(with_position(tokens, position)), self.value(tokens)


class MultiHead(nn.Module):
    """softmax(QKᵀ/√d)V for each head, on [B, N, C]. Export swaps it for a fusable node."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = (
            x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in (queries, keys, values)
        )
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """With `gated`, TG-GAN's adaptive token fusion: each token chooses how much it takes in."""

    def __init__(self, config: ModelConfig, gated: bool = False) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * config.width, 1) if gated else None
        self.query = nn.Linear(config.width, config.width)
        self.attend = MultiHead(config.heads)
        self.out = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, memory: KeysValues, position: Tensor | None) -> Tensor:
        attended = self.out(self.attend(self.query(with_position(tokens, position)), *memory))
        if self.gate is None:
            return self.norm(tokens + attended)
        share = self.gate(torch.cat([tokens, attended], 2)).sigmoid()
        return self.norm(tokens + share * (attended - tokens))


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.expand = nn.Linear(config.width, config.hidden)
        self.project = nn.Linear(config.hidden, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.project(F.relu(self.expand(tokens))))


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.memory = Memory(config.width)
        self.attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, tokens: Tensor, position: Tensor | None, context: Tensor | None) -> Tensor:
        memory = self.memory(tokens, position) if context is None else self.memory(context)
        return self.feed_forward(self.attention(tokens, memory, position))


class Encoder(nn.Module):
    """Self-attention; given context tokens, each token attends to those and not to the others."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))

    def forward(
        self, tokens: Tensor, position: Tensor | None = None, context: Tensor | None = None
    ) -> Tensor:
        for layer in self.layers:
            tokens = layer(tokens, position, context)
        return tokens


class DecoderLayer(nn.Module):
    """Cross-attention from content to style (two plain, or one gated), then feed-forward."""

    def __init__(self, config: ModelConfig, gated: bool) -> None:
        super().__init__()
        self.first = Attention(config, gated)
        self.second = None if gated else Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self, tokens: Tensor, style: Sequence[KeysValues], position: Tensor | None
    ) -> Tensor:
        tokens = self.first(tokens, style[0], position)
        if self.second is not None:
            tokens = self.second(tokens, style[-1], position)
        return self.feed_forward(tokens)


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig, gated: bool = False) -> None:
        super().__init__()
        self.memories_per_layer = 2 if config.stytr2_wiring else 1
        memories = config.decoder_layers * self.memories_per_layer
        self.memories = nn.ModuleList(Memory(config.width) for _ in range(memories))
        self.layers = nn.ModuleList(
            DecoderLayer(config, gated) for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(config.width) if config.stytr2_wiring else nn.Identity()

    def remember(self, style_tokens: Tensor) -> dict[str, Tensor]:
        """The keys and values of every cross-attention, which depend on the style alone."""
        code = {}
        for index, memory in enumerate(self.memories):
            code[f"keys{index}"], code[f"values{index}"] = memory(style_tokens)
        return code

    def forward(self, tokens: Tensor, code: dict[str, Tensor], position: Tensor | None) -> Tensor:
        style = [(code[f"keys{i}"], code[f"values{i}"]) for i in range(len(self.memories))]
        for index, layer in enumerate(self.layers):
            start = index * self.memories_per_layer
            tokens = layer(tokens, style[start : start + self.memories_per_layer], position)
        return self.norm(tokens)

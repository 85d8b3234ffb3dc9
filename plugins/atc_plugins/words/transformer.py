"""The classifier of Zhao, Zhang, Li and Wang: Transformer encoder layers, then blocks without attention."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.neural.layers import Dropout, sinusoids
from atc_plugins.words.network import Reader

_DROPOUT = 0.1


class _Encoder(nn.Module):
    """Self-attention, then a feed-forward layer, each normalised first and residual."""

    def __init__(self, size: int, heads: int, inner: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries_keys_values = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.merge = nn.Sequential(nn.Linear(size, size), Dropout(_DROPOUT))
        self.feed = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, inner), nn.GELU(), nn.Linear(inner, size), Dropout(_DROPOUT)
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        parts = self.queries_keys_values(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # On a CPU, the gradient of attention with small heads takes four times as long in bf16.
        with torch.autocast(states.device.type, enabled=False):
            queries, keys, values = parts.float() if parts.is_cpu else parts
            read = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
        states = states + self.merge(read.transpose(1, 2).flatten(2))
        output: Tensor = states + self.feed(states)
        return output


class _Decoder(nn.Module):
    """A residual feed-forward over a whole sentence, factored into one map across positions and one across channels."""

    def __init__(self, steps: int, size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        # Each position starts by reading itself: the map has far more weights than a few texts can settle.
        self.positions = nn.Parameter(torch.zeros(steps, steps))
        self.channels = nn.Sequential(nn.Linear(size, size), nn.GELU(), Dropout(_DROPOUT))

    def forward(self, previous: Tensor, sentence: Tensor, mask: Tensor) -> Tensor:
        joined, steps = self.norm(previous + sentence) * mask, mask.shape[1]
        across = self.positions[:steps, :steps] / len(self.positions) ** 0.5
        output: Tensor = previous + self.channels(joined + across @ joined)
        return output


class TransformerReader(Reader):
    places: Tensor

    def __init__(self, inputs: int, size: int, depth: int, heads: int, widening: int, steps: int) -> None:
        super().__init__()
        self.size = size
        self.project = nn.Identity() if inputs == size else nn.Linear(inputs, size)
        # At their full size, positions would drown the words.
        self.register_buffer("places", 0.1 * sinusoids(steps, size), persistent=False)
        self.encoders = nn.ModuleList(_Encoder(size, heads, widening * size) for _ in range(depth))
        self.decoders = nn.ModuleList(_Decoder(steps, size) for _ in range(depth))

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        vectors = self.project(vectors)
        states = sentence = vectors + self.places[: mask.shape[1]].to(vectors.dtype)
        for encoder in self.encoders:
            sentence = encoder(sentence, mask)
        for decoder in self.decoders:
            states = decoder(states, sentence, mask[..., None])
        pooled = states.masked_fill(~mask[..., None], -1e4).max(1, keepdim=True).values
        return functional.layer_norm(pooled, (self.size,)), None

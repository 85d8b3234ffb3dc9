"""BiSRU layers that all aspects share, and attention for each aspect."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.neural.sru import BiSRULayer
from atc_plugins.words.network import Reader

if TYPE_CHECKING:
    from atc_plugins.bisru import BiSRUParams


class Correlation(nn.Module):
    """Self-attention across the aspects' vectors."""

    def __init__(self, size: int, aspects: int) -> None:
        super().__init__()
        self.identities = nn.Parameter(0.1 * torch.randn(aspects, size))
        self.attention = nn.MultiheadAttention(size, 2, batch_first=True)
        nn.init.zeros_(self.attention.out_proj.weight)

    def forward(self, vectors: Tensor) -> Tensor:
        named = vectors + self.identities
        mixed: Tensor = self.attention(named, named, named, need_weights=False)[0]
        return vectors + mixed


class BiSRUReader(Reader):
    def __init__(self, size: int, aspects: int, params: "BiSRUParams") -> None:
        super().__init__()
        width, self._top = 2 * params.hidden, params.top_positions
        self._views = params.layers if params.mixing == "each" else 1
        self._shape = (aspects, params.queries)
        self.size = width * params.queries * self._views
        self.layers = nn.ModuleList(BiSRULayer(n, params.hidden) for n in [size] + [width] * (params.layers - 1))
        self.norm = nn.LayerNorm(width)
        self.rest = nn.Parameter(0.1 * torch.randn(size)) if params.rest_token else None
        self.mix = nn.Parameter(torch.zeros(params.layers)) if params.mixing == "learned" else None
        inner = params.attention_layer
        self.inner = nn.ModuleList(nn.Linear(width, aspects * inner) for _ in range(self._views * bool(inner)))
        self.queries = nn.Linear(inner or width, self._views * aspects * params.queries, bias=False)
        self.correlation = Correlation(self.size, aspects) if params.correlation else nn.Identity()

    def _scores(self, states: Tensor, view: int) -> Tensor:
        """`[turns, aspects * queries, steps]`."""
        queries = self.queries.weight.chunk(self._views)[view]
        if not self.inner:
            return functional.linear(states, queries).mT
        # As one block-diagonal product, each aspect's queries read its own layer only.
        return functional.linear(self.inner[view](states).tanh(), torch.block_diag(*queries.chunk(self._shape[0]))).mT

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        steps = mask.shape[1]
        if self.rest is not None:
            last = torch.arange(steps + 1, device=mask.device) == mask.sum(1, keepdim=True)
            vectors = torch.where(last[..., None], self.rest.to(vectors.dtype), functional.pad(vectors, (0, 0, 0, 1)))
            mask = functional.pad(mask, (0, 1)) | last
        outputs = [vectors.transpose(0, 1).contiguous()]
        for layer in self.layers:
            outputs.append(layer(outputs[-1], mask.T[..., None]))
        if self.mix is not None:
            shares = self.mix.softmax(0).to(outputs[-1].dtype)
            outputs.append(
                torch.stack([share * output for share, output in zip(shares, outputs[1:], strict=True)]).sum(0)
            )
        pooled, attentions = [], []
        for view, output in enumerate(outputs[-self._views :]):
            states = self.norm(output.transpose(0, 1))
            scores = self._scores(states, view).float().masked_fill(~mask[:, None], -torch.inf)
            if self._top and self._top < mask.shape[1]:
                scores = scores.masked_fill(scores < scores.topk(self._top).values[..., -1:], -torch.inf)
            attentions.append(scores.softmax(2).unflatten(1, self._shape))
            pooled.append((attentions[-1].flatten(1, 2) @ states).view(len(mask), self._shape[0], -1))
        attention = torch.cat(attentions, 2).detach().mean(2).mT[:, :steps]
        return self.correlation(torch.cat(pooled, 2).float()), attention

"""An encoder's tuned layers with a head on their pooled states."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from atc_plugins.encoders.network import Slice
from atc_plugins.encoders.pooling import pack_groups, pool_rows, pool_spans
from atc_plugins.neural.layers import ContextHead


class AttentionPooling(nn.Module):
    """A query a head, over all of a row's tokens in all its chunks. A learned vector is there to rest on."""

    def __init__(self, size: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(size, hidden), nn.GELU())
        self.queries = nn.Linear(hidden, heads)
        self.rest = nn.Parameter(torch.zeros(heads, hidden))
        nn.init.constant_(self.queries.bias, -3)

    def scored(self, states: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(functional.layer_norm(states, states.shape[-1:]))
        return features, self.queries(features).float()

    def spans(self, states: Tensor, by_span: Tensor) -> Tensor:
        """`[spans, heads, hidden + 1]`: each span's own pooled vector, and the log of its total attention."""
        features, scores = self.scored(states)
        inside = by_span[:, : by_span.shape[1] // 2] > 0
        scores = scores.mT[:, None].masked_fill(~inside[:, :, None], -1e4)
        pooled = (scores.softmax(3).flatten(1, 2).to(features.dtype) @ features).unflatten(1, scores.shape[1:3])
        return torch.cat([pooled.float(), scores.logsumexp(3, keepdim=True)], 3).flatten(0, 1)

    def rows(self, spans: Tensor, owned: Tensor) -> Tensor:
        """`owned[rows, spans]` tells whose each span is."""
        totals = spans[..., -1].T.masked_fill(~owned[:, None], -1e4)
        shares = functional.pad(totals, (0, 1)).softmax(2)
        with torch.autocast(spans.device.type, enabled=False):
            return torch.einsum("rhs,shd->rhd", shares[..., :-1], spans[..., :-1]) + shares[..., -1:] * self.rest


class Classifier(nn.Module):
    def __init__(self, encoder: Slice, head: ContextHead, attention: AttentionPooling | None) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.attention = attention
        nn.init.normal_(head.vectors.weight, std=0.005)

    def _top(self, tokens: list[Tensor], states: Tensor | None, group: slice) -> Tensor:
        lower = None if states is None else states[group]
        top: Tensor = self.encoder(*(part[group] for part in tokens), lower, [self.encoder.stop])[0]
        return top

    def scores(self, tokens: list[Tensor], states: Tensor | None) -> Tensor:
        """`[packs, steps, heads]` attention, before its softmax."""
        assert self.attention
        return torch.cat([self.attention.scored(self._top(tokens, states, g))[1] for g in pack_groups(tokens[0].shape)])

    def forward(self, tokens: list[Tensor], states: Tensor | None, weights: list[Tensor], indicators: Tensor) -> Tensor:
        def encode(group: slice, by_span: Tensor) -> Tensor:
            pool = self.attention.spans if self.attention else pool_spans
            return pool(self._top(tokens, states, group), by_span[group])

        groups = pack_groups(tokens[0].shape)
        # Recomputing each group for the gradient bounds the memory; FGM must see every group exactly once.
        recompute = len(groups) > 1 and self.training and not self.encoder.perturbation.watching
        # torch repeats the dropout only on the device of a tensor among the arguments, and never on MPS.
        run = partial(checkpoint, encode, use_reentrant=False) if recompute and not indicators.is_mps else encode
        spans = [run(group, weights[0]) for group in groups]
        if self.attention:
            owned = weights[1][0].unflatten(1, (len(tokens[0]), 2, -1))[:, :, 0].flatten(1) > 0
            pooled = self.attention.rows(torch.cat(spans), owned)
        else:
            pooled = pool_rows(spans, weights[1])[:, None]
        logits: Tensor = self.head(pooled, indicators)
        return logits

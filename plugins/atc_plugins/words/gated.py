"""Gated convolutions with aspect embeddings (Xue and Li 2018)."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.neural.layers import FinalConvolution
from atc_plugins.words.convolution import Convolution
from atc_plugins.words.network import Reader, WordVectors

if TYPE_CHECKING:
    from atc_plugins.gcae import GCAEParams


def gated_maximum(sentiment: Tensor, gate: Tensor, aspects: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum over steps of `sentiment * relu(gate + aspect)`, as `[turns, aspects, filters]`, and where it is.

    Only the winning step has a gradient, so the search over all steps and aspects needs no graph.
    """
    with torch.no_grad():
        closed, barrier = gate.masked_fill(~mask[..., None], -1e4), torch.where(mask, 0, -1e4)[..., None].to(gate.dtype)
        steps, places = torch.arange(mask.shape[1], dtype=torch.float32, device=mask.device)[:, None], []
        for aspect in aspects.unbind(1):
            gated = torch.addcmul(barrier, sentiment, (closed + aspect[:, None]).relu_())
            # Two plain maxima find the position many times as fast as `argmax` does.
            places.append(gated.eq_(gated.amax(1, keepdim=True)).float().mul_(steps).amax(1))
        where = torch.stack(places, 1).long()
    return sentiment.gather(1, where) * (gate.gather(1, where) + aspects).relu(), where


class GatedReader(Reader):
    def __init__(self, words: WordVectors, params: "GCAEParams", *, terms: bool) -> None:
        super().__init__()
        self.size = params.filters
        self.lstm = nn.LSTM(words.size, params.hidden, params.layers, batch_first=True) if params.lstm else None
        size = params.hidden if params.lstm else words.size
        self.convolution = Convolution(size, 2 * params.filters, params.kernel)
        self.term = Convolution(words.size, params.filters, params.kernel) if terms else None
        self.aspect = nn.Linear(params.filters if terms else words.joint, params.filters, bias=False)
        self.final = FinalConvolution() if params.final_convolution else nn.Identity()

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        if self.term:
            target = band["target"][..., None]
            aspects = (self.term(vectors * target).relu() * target).amax(1, keepdim=True)
        else:
            # The mean of a few word vectors is too small to open different gates for different aspects.
            aspects = functional.layer_norm(band["aspects"], band["aspects"].shape[-1:]).expand(len(mask), -1, -1)
        # A new LSTM's states are small, and a gate times a sentiment would make them smaller still.
        states = functional.layer_norm(self.lstm(vectors)[0], [self.lstm.hidden_size]) if self.lstm else vectors
        sentiment, gate = self.convolution(states * mask[..., None]).chunk(2, 2)
        pooled, where = gated_maximum(sentiment.tanh(), gate, self.aspect(aspects), mask)
        if "scales" in band:
            # The gradient of a word's scale is what the maxima that lie on it contribute.
            pooled = pooled * band["scales"].gather(1, where.flatten(1)).view_as(where)
        return self.final(pooled.float()), None

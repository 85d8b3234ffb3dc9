"""Syntax-aware attention with a learned target representation (He et al. 2018)."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.neural.layers import FinalConvolution
from atc_plugins.words.network import WordVectors
from atc_plugins.words.recurrent import BiLSTMReader

if TYPE_CHECKING:
    from atc_plugins.syntax_attention import SyntaxParams


def syntax_attention(scores: Tensor, distances: Tensor, mask: Tensor, reach: int) -> Tensor:
    """`exp(tanh(score)) / 2^(distance - 1)` within reach, normalised over steps; plain where no word is in reach."""
    near = (distances >= 1) & (distances <= reach) & mask[..., None]
    decay = torch.where(near.any(1, keepdim=True), near * 0.5 ** (distances.float() - 1), mask[..., None].float())
    return functional.normalize(scores.float().tanh().exp() * decay, 1, 1)


def _mean(vectors: Tensor, mask: Tensor) -> Tensor:
    return (vectors * mask[..., None]).sum(1, keepdim=True) / mask.sum(1).clamp(min=1)[:, None, None]


class SyntaxReader(BiLSTMReader):
    def __init__(self, words: WordVectors, params: "SyntaxParams") -> None:
        super().__init__(words.size, params.hidden, params.layers)
        self._params, self._joint = params, words.joint
        self.choose = nn.Linear(words.joint, params.aspect_embeddings)
        self.embeddings = nn.Parameter(nn.init.orthogonal_(torch.empty(params.aspect_embeddings, words.joint)))
        self.match = nn.Linear(words.joint, self.size, bias=False)
        self.final = FinalConvolution() if params.final_convolution else nn.Identity()

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        joint, params = vectors[..., : self._joint].float(), self._params
        context = ((_mean(joint, band["target"]) if "target" in band else band["aspects"]) + _mean(joint, mask)) / 2
        target = self.choose(context).softmax(2) @ self.embeddings
        states = self.states(vectors, mask)
        attention = syntax_attention(states @ self.match(target).mT, band["distances"], mask, params.reach)

        unlike = -functional.cosine_similarity(target.float(), context, 2).clamp(min=1e-7).log().mean(1).sum()
        unit = functional.normalize(self.embeddings)
        overlap = ((unit @ unit.T).float() - torch.eye(len(unit), device=unit.device)).square().sum()
        self.penalty = params.reconstruction * unlike + params.orthogonality * overlap * len(mask)
        return self.final((attention.mT @ states).float()), attention.detach()

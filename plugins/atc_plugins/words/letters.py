"""The vectors of a turn's characters, as one sequence."""

from typing import Any

import torch
from torch import Tensor, nn

import atc
from atc_plugins.neural.layers import Dropout
from atc_plugins.neural.loop import Perturbation
from atc_plugins.words.baseline import SpelledParams
from atc_plugins.words.network import table_of


class LetterVectors(nn.Module):
    def __init__(self, params: SpelledParams, texts: atc.Texts) -> None:
        super().__init__()
        self.table = table_of(texts, params.letters, params.character_embedding, params.letter_vectors)
        self.size = self.table.embedding_dim
        self.opening = nn.Parameter(0.1 * torch.randn(self.size))
        self.noise = nn.Sequential(Perturbation(), Dropout(params.dropout))

    def forward(self, band: dict[str, Any], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The vectors and their mask."""
        vectors = torch.addcmul(self.table(band["letters"]), band["openings"][..., None].float(), self.opening)
        return self.noise(vectors.to(dtype)), band["letters"] > 0

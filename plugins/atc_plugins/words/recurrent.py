"""Readers on LSTMs and GRUs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.neural.gru import gru_states
from atc_plugins.words.convolution import maxima
from atc_plugins.words.letters import LetterVectors
from atc_plugins.words.network import Reader


class BiLSTMReader(Reader):
    """Max-pooled states. Each row is reversed within its own length, which is faster than packing."""

    cell: type[nn.LSTM | nn.GRU] = nn.LSTM

    def __init__(self, size: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes, self.size = [size] + [2 * hidden] * (layers - 1), 2 * hidden
        self.forwards = nn.ModuleList(self.cell(n, hidden, batch_first=True) for n in sizes)
        self.backwards = nn.ModuleList(self.cell(n, hidden, batch_first=True) for n in sizes)

    def run(self, cells: Sequence[Any], inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [cell(own)[0] for cell, own in zip(cells, inputs, strict=True)]

    def states(self, states: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)
        mirror = (mirror + mask.shape[1] * torch.arange(len(mask), device=mask.device)[:, None]).flatten()

        def reverse(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view_as(values)

        for cells in zip(self.forwards, self.backwards, strict=True):
            onward, backward = self.run(cells, (states, reverse(states)))
            states = torch.cat([onward, reverse(backward)], 2)
        return states

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        return maxima(self.states(vectors, mask), mask), None


class BiGRUReader(BiLSTMReader):
    cell = nn.GRU

    def run(self, cells: Sequence[Any], inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return gru_states(cells, inputs)


class RCNNReader(BiLSTMReader):
    """Each word between its left and right context, through a tanh layer, max-pooled (Lai et al. 2015)."""

    def __init__(self, size: int, hidden: int, layers: int) -> None:
        super().__init__(size, hidden, layers)
        self.latent = nn.Linear(size + self.size, self.size)

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        # tanh keeps the order of values, so only the maxima need it.
        return maxima(self.latent(torch.cat([vectors, self.states(vectors, mask)], 2)), mask).tanh(), None


class AttendingBiLSTM(BiLSTMReader):
    """The mean of the states under each head's own attention."""

    def __init__(self, size: int, hidden: int, layers: int, heads: int) -> None:
        super().__init__(size, hidden, layers)
        self.scores = nn.Sequential(nn.Linear(self.size, hidden), nn.Tanh(), nn.Linear(hidden, heads, bias=False))

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        steps = mask.shape[1]
        # oneDNN compiles kernels for each shape, and six LSTMs overflow its cache. Four lengths an octave fit in.
        added = -steps % (1 << max(1, steps.bit_length() - 3))
        mask = functional.pad(mask, (0, added))
        states = self.states(functional.pad(vectors, (0, 0, 0, added)), mask)
        inner = self.scores[0](states)
        # Products that are one column wide are slower in bf16.
        with torch.autocast(states.device.type, enabled=False):
            attention = self.scores[1:](inner.float()).mT.masked_fill(~mask[:, None], -torch.inf).softmax(2)
            return attention @ states.float(), attention.detach().mT[:, :steps]


class ThreeStreamReader(Reader):
    """An attending BiLSTM each for the words, the characters and the tags. It tells the words' attention."""

    def __init__(
        self, size: int, letters: LetterVectors, tags: nn.Embedding, hidden: int, layers: int, heads: int
    ) -> None:
        super().__init__()
        self.letters, self.tags = letters, tags
        shapes = (size, hidden), (letters.size, hidden), (tags.embedding_dim, tags.embedding_dim)
        self.streams = nn.ModuleList(AttendingBiLSTM(*shape, layers, heads) for shape in shapes)
        self.size = 2 * sum(units for _, units in shapes)

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        given = (vectors, mask), self.letters(band, vectors.dtype), (self.tags(band["tags"]).to(vectors.dtype), mask)
        read = [stream(*inputs, band) for stream, inputs in zip(self.streams, given, strict=True)]
        return torch.cat([pooled for pooled, _ in read], 2), read[0][1]

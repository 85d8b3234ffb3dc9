"""Readers that end in convolutions and a maximum."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from atc_plugins.words.convolution import Convolution, local_maxima, maxima
from atc_plugins.words.letters import LetterVectors
from atc_plugins.words.network import Reader


class CNNReader(Reader):
    """Filters of several widths, each max-pooled (Kim 2014)."""

    def __init__(self, size: int, filters: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.size = filters * len(kernels)
        self.convolutions = nn.ModuleList(Convolution(size, filters, width) for width in kernels)

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        vectors = vectors * mask[..., None].to(vectors.dtype)
        return torch.cat([maxima(convolution(vectors), mask) for convolution in self.convolutions], 2).relu(), None


class LSTMCNNReader(CNNReader):
    """The same over the states of a one-way LSTM."""

    def __init__(self, size: int, hidden: int, layers: int, filters: int, kernels: Sequence[int]) -> None:
        super().__init__(hidden, filters, kernels)
        self.lstm = nn.LSTM(size, hidden, layers, batch_first=True)

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        # A new LSTM's states are so small that the filters would be slow to learn from them.
        return super().forward(functional.layer_norm(self.lstm(vectors)[0], [self.lstm.hidden_size]), mask, band)


class BilinearReader(Reader):
    """Every product of a value from a CNN over the words with one from a CNN over the characters."""

    def __init__(self, size: int, letters: LetterVectors, filters: int, kernels: Sequence[int], factors: int) -> None:
        super().__init__()
        self.size, self.letters = (factors + 1) ** 2, letters
        self.sides = nn.ModuleList(CNNReader(n, filters, kernels) for n in (size, letters.size))
        self.factors = nn.ModuleList(nn.Linear(filters * len(kernels), factors) for _ in self.sides)

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        streams = (vectors, mask), self.letters(band, vectors.dtype)
        # The added 1 keeps each side's own values among the products.
        words, letters = (
            functional.pad(factors(side(*stream, band)[0]).tanh(), (0, 1), value=1)
            for stream, side, factors in zip(streams, self.sides, self.factors, strict=True)
        )
        return (words.mT * letters).flatten(1)[:, None], None


class PyramidReader(Reader):
    """Residual pairs of convolutions, with half as many steps from each pair to the next (Johnson and Zhang 2017)."""

    def __init__(self, size: int, filters: int, blocks: int) -> None:
        super().__init__()
        self.size = filters
        self.region = Convolution(size, filters, 3)
        self.firsts, self.seconds = (
            nn.ModuleList(Convolution(filters, filters, 3) for _ in range(blocks)) for _ in range(2)
        )

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        states = self.region(vectors * mask[..., None].to(vectors.dtype))
        for number, (first, second) in enumerate(zip(self.firsts, self.seconds, strict=True)):
            if number:
                states, mask = local_maxima(states, mask, 3, 2, 1), mask[:, ::2]
            real = mask[..., None].to(states.dtype)
            states = states + second(first(states.relu() * real).relu() * real)
        return maxima(states, mask), None

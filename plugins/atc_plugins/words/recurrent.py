"""Readers on LSTMs."""

from typing import Any

import torch
from torch import Tensor, nn

from atc_plugins.words.network import Reader


class BiLSTMReader(Reader):
    """Max-pooled states. Each row is reversed within its own length, which is faster than packing."""

    def __init__(self, size: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes, self.size = [size] + [2 * hidden] * (layers - 1), 2 * hidden
        self.forwards = nn.ModuleList(nn.LSTM(n, hidden, batch_first=True) for n in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(n, hidden, batch_first=True) for n in sizes)

    def states(self, states: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)
        mirror = (mirror + mask.shape[1] * torch.arange(len(mask), device=mask.device)[:, None]).flatten()

        def reverse(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view_as(values)

        for onward, backward in zip(self.forwards, self.backwards, strict=True):
            states = torch.cat([onward(states)[0], reverse(backward(reverse(states))[0])], 2)
        return states

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        return self.states(vectors, mask).masked_fill(~mask[..., None], -1).max(1, keepdim=True).values, None

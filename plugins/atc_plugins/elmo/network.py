"""The two language models, and the mix of their layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

BOUNDARY, UNKNOWN = 0, 1
DEPTH = 2
SIDES = ("forward", "backward")

Memory = list[tuple[Tensor, Tensor] | None]


class Direction(nn.Module):
    """LSTM layers that read one way. The sides share no trained weight, so neither can show the other its target."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(size, size) for _ in range(DEPTH))

    def forward(self, vectors: Tensor, memory: Memory | None = None) -> tuple[list[Tensor], Memory]:
        """Each layer's `[steps, rows, size]` states, and what the layers remember after the last step."""
        states: list[Tensor] = []
        after: Memory = []
        for layer, before in zip(self.layers, memory or [None] * DEPTH, strict=True):
            output, (hidden, cell) = layer(vectors, before)
            vectors = output + vectors if states else output
            states.append(vectors)
            after.append((hidden.detach(), cell.detach()))
        return states, after


class Embedder(nn.Module):
    """A pretrained model at rest."""

    table: Tensor

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.register_buffer("table", torch.empty(weights["table"].shape, dtype=torch.float16))
        with torch.random.fork_rng([]):
            self.sides = nn.ModuleList(Direction(self.table.shape[1]) for _ in SIDES)
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    def forward(self, rows: list[NDArray[np.int32]]) -> Tensor:
        """`[words of all the rows, 1 + DEPTH, 2 * size]`: the input, then each layer, both sides normalised."""
        lengths = np.array([len(row) for row in rows])
        owner, place = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
        halves = []
        for side, steps in zip(self.sides, (1 + place, lengths[owner] - place), strict=True):
            # Each side starts from a boundary, and padding comes last, where it reaches no word.
            ids = np.full((1 + lengths.max(), len(rows)), BOUNDARY)
            ids[steps, owner] = np.concatenate(rows)
            vectors = self.table[torch.as_tensor(ids, device=self.table.device)].float()
            halves.append(torch.stack([layer[steps, owner] for layer in (vectors, *side(vectors)[0])], 1))
        return torch.cat([functional.layer_norm(half, half.shape[-1:]) for half in halves], 2)


class Mix(nn.Module):
    """`gamma * sum(softmax(s)[j] * layer[j])` over the last axis but one."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.zeros(layers))
        self.gamma = nn.Parameter(torch.ones(()))

    def forward(self, layers: Tensor) -> Tensor:
        return (self.gamma * self.shares.softmax(0)) @ layers.float()

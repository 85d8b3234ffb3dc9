"""Layers that the neural models share."""

import torch
from torch import Tensor, nn

import atc
from atc_plugins.neural.loop import Perturbation


class ContextHead(nn.Module):
    """Logits from a row's vector, which may differ by head, and from its turn-taking indicators."""

    owner: Tensor

    def __init__(self, size: int, indicators: int, heads: atc.Heads, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.vectors = nn.Linear(size, heads.width)
        self.indicators = nn.Linear(indicators, heads.width, bias=False)
        nn.init.zeros_(self.indicators.weight)
        owner = torch.tensor([number for number, head in enumerate(heads) for _ in head.classes])
        self.register_buffer("owner", owner, persistent=False)

    def forward(self, vectors: Tensor, indicators: Tensor) -> Tensor:
        """`vectors` is `[rows, 1 or heads, size]`."""
        with torch.autocast(vectors.device.type, enabled=False):
            logits = self.vectors(self.dropout(vectors.float()))
            owner = self.owner.clamp(max=logits.shape[1] - 1).expand(len(logits), 1, -1)
            output: Tensor = logits.gather(1, owner)[:, 0] + self.indicators(indicators)
        return output


class TurnNetwork(nn.Module):
    def __init__(self, vocabulary: int, size: int, dropout: float, reader: nn.Module, head: ContextHead) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, size, padding_idx=0)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.perturbation = Perturbation()
        self.dropout = nn.Dropout(dropout)
        self.reader = reader
        self.head = head

    def forward(self, bands: list[Tensor], blocks: Tensor, indicators: Tensor) -> Tensor:
        turns = torch.cat([self.reader(self.dropout(self.perturbation(self.embedding(ids))), ids > 0) for ids in bands])
        logits: Tensor = self.head(torch.einsum("brt,thd->rhbd", blocks, turns).flatten(2), indicators)
        return logits


class BiLSTMReader(nn.Module):
    """Max-pooled states. Each row is reversed within its own length, which is faster than packing."""

    def __init__(self, size: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes = [size] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(nn.LSTM(n, hidden, batch_first=True) for n in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(n, hidden, batch_first=True) for n in sizes)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)[..., None]

        def reverse(values: Tensor) -> Tensor:
            return values.gather(1, mirror.expand_as(values))

        for onward, backward in zip(self.forwards, self.backwards, strict=True):
            states = torch.cat([onward(states)[0], reverse(backward(reverse(states))[0])], 2)
        return states.masked_fill(~mask[..., None], -1).max(1, keepdim=True).values


class WindowNetwork(nn.Module):
    """Two GRUs that walk over a window's turn vectors, from either end up to the turn itself."""

    def __init__(self, size: int, hidden: int, dropout: float, head: ContextHead) -> None:
        super().__init__()
        self.perturbation = Perturbation()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(size, hidden), nn.GELU())
        self.sides = nn.ModuleList(nn.GRU(hidden + 2, hidden, batch_first=True) for _ in range(2))
        self.head = head

    def forward(self, turns: Tensor, places: Tensor, marks: Tensor, before: int, indicators: Tensor) -> Tensor:
        """`places[rows, window]` index `turns`; `marks` say whether a turn is there and has the row's speaker."""
        steps = torch.cat([self.project(self.perturbation(turns))[places] * marks[..., :1], marks], 2)
        walks = (steps[:, : before + 1], steps[:, before:].flip(1))
        states = [side(walk)[0][:, -1] for side, walk in zip(self.sides, walks, strict=True)]
        logits: Tensor = self.head(torch.cat([steps[:, before, :-2], *states], 1)[:, None], indicators)
        return logits

"""Layers that the neural models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

import atc
from atc_plugins.neural.loop import Perturbation


def sinusoids(steps: int, size: int) -> Tensor:
    """A fixed vector for each position: interleaved sines and cosines."""
    angles = torch.arange(steps)[:, None] / 10_000 ** (torch.arange(0, size, 2) / size)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :size]


class Dropout(nn.Dropout):
    """One random byte a value, which on a CPU is several times as fast as torch's own. `p` moves to a 256th."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            # MPS cannot draw all the bits of an integer.
            return super().forward(input)
        if not self.training or not (level := int(256 * self.p)):
            return input
        bits = input.new_empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.uint8)[: input.numel()].view(input.shape).ge_(level)
        return input * kept.to(input.dtype).mul_(256 / (256 - level))


class ContextHead(nn.Module):
    """Logits from a row's vector, which may differ by head, and from its turn-taking indicators."""

    owner: Tensor
    common: Tensor

    def __init__(self, size: int, indicators: int, heads: atc.Heads, dropout: float, *, tied: bool = False) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.vectors = nn.Linear(size, heads.width)
        self.indicators = nn.Linear(indicators, heads.width, bias=False)
        nn.init.zeros_(self.indicators.weight)
        owner = torch.tensor([number for number, head in enumerate(heads) for _ in head.classes])
        self.register_buffer("owner", owner, persistent=False)
        kinds = [(head.classes, name) for head in heads for name in head.classes]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self.register_buffer("common", torch.tensor([numbers[kind] for kind in kinds]), persistent=False)
        self.tied = nn.Linear(size, len(numbers), bias=False) if tied else None

    def forward(self, vectors: Tensor, indicators: Tensor) -> Tensor:
        """`vectors` is `[rows, 1 or heads, size]`."""
        with torch.autocast(vectors.device.type, enabled=False):
            weights = self.vectors.weight + (self.tied.weight[self.common] if self.tied else 0)
            logits = functional.linear(self.dropout(vectors.float()), weights, self.vectors.bias)
            owner = self.owner.clamp(max=logits.shape[1] - 1).expand(len(logits), 1, -1)
            output: Tensor = logits.gather(1, owner)[:, 0] + self.indicators(indicators)
        return output


class FinalConvolution(nn.Module):
    """A residual convolution along the dimensions of each pooled vector."""

    def __init__(self, channels: int = 4) -> None:
        super().__init__()
        self.filters = nn.Linear(3, channels)
        self.merge = nn.Linear(channels, 1, bias=False)
        # It starts as the identity; an offset on every dimension would drown small pooled values.
        nn.init.zeros_(self.merge.weight)

    def forward(self, vectors: Tensor) -> Tensor:
        output: Tensor = self.merge(self.filters(functional.pad(vectors, (1, 1)).unfold(-1, 3, 1)).relu())
        return vectors + output[..., 0]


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

"""A bidirectional simple recurrent unit (Lei et al. 2018), with one attention query a head."""

from typing import Any

import torch
from torch import Tensor, nn


class _Scan(torch.autograd.Function):
    """`c[t] = forget[t] * c[t-1] + fresh[t]`. Its gradient is the same scan backwards, with no graph a step."""

    @staticmethod
    def forward(context: Any, forget: Tensor, fresh: Tensor) -> Tensor:
        cells = fresh.clone(memory_format=torch.contiguous_format)
        steps, gates = cells.unbind(), forget.unbind()
        for step in range(1, len(steps)):
            steps[step].addcmul_(gates[step], steps[step - 1])
        context.save_for_backward(forget, cells)
        return cells

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
        forget, cells = context.saved_tensors
        slopes = outer.clone(memory_format=torch.contiguous_format)
        steps, gates = slopes.unbind(), forget.unbind()
        for step in range(len(steps) - 2, -1, -1):
            steps[step].addcmul_(gates[step + 1], steps[step + 1])
        return torch.cat([torch.zeros_like(cells[:1]), slopes[1:] * cells[:-1]]), slopes


def scan(forget: Tensor, fresh: Tensor) -> Tensor:
    cells: Tensor = _Scan.apply(forget, fresh)  # type: ignore[no-untyped-call]
    return cells


class BiSRULayer(nn.Module):
    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.value = nn.Linear(size, 2 * hidden, bias=False)
        self.forget = nn.Linear(size, 2 * hidden)
        self.reset = nn.Linear(size, 2 * hidden)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`[steps, rows, size]` in and out. Padding adds nothing to a cell, so it cannot reach real steps."""
        value, forget = self.value(states) * mask, self.forget(states).sigmoid()
        cells = _mirror(scan(_mirror(forget), _mirror(value - forget * value)))
        return torch.lerp(value, cells.tanh(), self.reset(states).sigmoid())


def _mirror(values: Tensor) -> Tensor:
    """Reverse the second half of the units in time, so that one scan serves both directions."""
    onward, backward = values.chunk(2, 2)
    return torch.cat([onward, backward.flip(0)], 2)


class BiSRUReader(nn.Module):
    def __init__(self, size: int, hidden: int, layers: int, heads: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(BiSRULayer(n, hidden) for n in [size] + [2 * hidden] * (layers - 1))
        self.norm = nn.LayerNorm(2 * hidden)
        self.queries = nn.Linear(2 * hidden, heads, bias=False)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        states, mask = states.transpose(0, 1), mask.T[..., None]
        for layer in self.layers:
            states = layer(states, mask)
        states = self.norm(states)
        attention = self.queries(states).masked_fill(~mask, -torch.inf).softmax(0)
        return torch.einsum("trh,trd->rhd", attention, states)

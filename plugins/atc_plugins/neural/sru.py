"""A bidirectional simple recurrent unit (Lei et al. 2018)."""

from typing import Any

import torch
from torch import Tensor, nn


def _scan(cells: Tensor, forget: Tensor, *, gradient: bool) -> None:
    """`cells[t] += forget[t] * cells[t - 1]` in place: onwards in half of the units, backwards in the rest.

    Its gradient is the same scan the other way, with the gate of the step that it comes from.
    """
    for own, gates, onward in zip(cells.chunk(2, 2), forget.chunk(2, 2), (not gradient, gradient), strict=True):
        order = 1 if onward else -1
        steps, factors = own.unbind()[::order], gates.unbind()[::order]
        for step, factor, previous in zip(steps[1:], factors[not gradient :], steps, strict=False):
            step.addcmul_(factor, previous)


class _Cell(torch.autograd.Function):
    """All of a layer after its products. A hand-written gradient needs no graph a step, and few passes over memory."""

    @staticmethod
    def forward(context: Any, value: Tensor, forget: Tensor, reset: Tensor) -> Tensor:
        forget, reset = forget.sigmoid(), reset.sigmoid()
        cells = torch.addcmul(value, forget, value, value=-1)
        _scan(cells, forget, gradient=False)
        squashed = cells.tanh()
        context.save_for_backward(value, forget, reset, cells, squashed)
        return torch.lerp(value, squashed, reset)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        value, forget, reset, cells, squashed = context.saved_tensors
        through = outer * reset
        slopes = torch.ops.aten.tanh_backward(through, squashed)
        _scan(slopes, forget, gradient=True)
        by_reset = (squashed - value).mul_(through)
        by_reset.addcmul_(by_reset, reset, value=-1)
        # A cell leads its value by `forget * (previous cell - value)`, which spares shifting the cells in time.
        slopes.addcmul_(slopes, forget, value=-1)
        by_forget = (cells - value).mul_(slopes)
        return slopes.add_(outer).sub_(through), by_forget, by_reset


def cell(value: Tensor, forget: Tensor, reset: Tensor) -> Tensor:
    """`[steps, rows, units]` outputs, from the value and the two gates before their sigmoids."""
    output: Tensor = _Cell.apply(value, forget, reset)  # type: ignore[no-untyped-call]
    return output


class BiSRULayer(nn.Module):
    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.value = nn.Linear(size, 2 * hidden, bias=False)
        self.forget = nn.Linear(size, 2 * hidden)
        self.reset = nn.Linear(size, 2 * hidden)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`[steps, rows, size]` in and out. Padding adds nothing to a cell, so it cannot reach real steps."""
        if torch.is_autocast_enabled(states.device.type):
            states = states.to(torch.get_autocast_dtype(states.device.type))
        value = self.value(states)
        return cell(value * mask.to(value.dtype), self.forget(states), self.reset(states))

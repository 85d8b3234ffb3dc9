"""A bidirectional simple recurrent unit (Lei et al. 2018)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def scan(cells: Tensor, links: Tensor, *, onward: bool) -> None:
    """In place, `cells[t + 1] += links[t] * cells[t]` from the first step, or `cells[t] += links[t] * cells[t + 1]`
    from the last.

    Joining the steps in pairs halves the problem, so that it takes a few large operations in place of one a step.
    """
    if len(cells) < 2:
        return
    even, odd, within, between = cells[::2], cells[1::2], links[::2], links[1::2]
    if onward:
        odd.addcmul_(within, even[: len(odd)])
        scan(odd, between[: len(odd) - 1] * within[1:], onward=True)
        even[1:].addcmul_(between, odd[: len(between)])
    else:
        even[: len(odd)].addcmul_(within, odd)
        scan(even, within[: len(between)] * between, onward=False)
        odd[: len(between)].addcmul_(between, even[1:])


def _both_ways(cells: Tensor, forget: Tensor, *, gradient: bool) -> None:
    """Onwards in half of the units, backwards in the rest. A gradient takes the same links the other way."""
    (first, second), (first_gates, second_gates) = cells.chunk(2, 2), forget.chunk(2, 2)
    scan(first, first_gates[1:], onward=not gradient)
    scan(second, second_gates[:-1], onward=gradient)


class _Cell(torch.autograd.Function):
    """All of a layer after its product. A hand-written gradient needs no graph a step, and few passes over memory."""

    @staticmethod
    def forward(context: Any, products: Tensor, mask: Tensor) -> Tensor:
        value, forget, reset = products.chunk(3, 2)
        value, forget, reset = value * mask, forget.sigmoid(), reset.sigmoid()
        cells = torch.addcmul(value, forget, value, value=-1)
        _both_ways(cells, forget, gradient=False)
        squashed = cells.tanh()
        gap = squashed - value
        context.save_for_backward(mask, forget, reset, squashed, gap, cells.sub_(value))
        return value.addcmul_(reset, gap)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        mask, forget, reset, squashed, gap, lead = context.saved_tensors
        by_products = outer.new_empty(*outer.shape[:2], 3 * outer.shape[2])
        by_value, by_forget, by_reset = by_products.chunk(3, 2)
        through = outer * reset
        slopes = torch.ops.aten.tanh_backward(through, squashed)
        _both_ways(slopes, forget, gradient=True)
        slopes.addcmul_(slopes, forget, value=-1)
        # A cell leads its value by `forget * (previous cell - value)`, which spares shifting the cells in time.
        torch.mul(lead, slopes, out=by_forget)
        torch.mul(slopes.add_(outer).sub_(through), mask, out=by_value)
        torch.mul(through.addcmul_(through, reset, value=-1), gap, out=by_reset)
        return by_products, None


class BiSRULayer(nn.Module):
    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.value = nn.Linear(size, 2 * hidden, bias=False)
        self.forget = nn.Linear(size, 2 * hidden)
        self.reset = nn.Linear(size, 2 * hidden)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`[steps, rows, size]` in and out. Padding adds nothing to a cell, so it cannot reach real steps."""
        weights = torch.cat([self.value.weight, self.forget.weight, self.reset.weight])
        biases = torch.cat([torch.zeros_like(self.forget.bias), self.forget.bias, self.reset.bias])
        products = functional.linear(states, weights, biases)
        output: Tensor = _Cell.apply(products, mask.to(products.dtype))  # type: ignore[no-untyped-call]
        return output

"""GRUs side by side, with a hand-written gradient. On a CPU, torch records a dozen small operations a step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Steps(torch.autograd.Function):
    """States `[steps, GRUs, rows, units]`, from what the inputs add to the two gates and to the value."""

    @staticmethod
    def forward(context: Any, given: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        units = weights.shape[1]
        gates, values = given[..., : 2 * units].clone(), given[..., 2 * units :].clone()
        states, recalled = given.new_zeros(len(given) + 1, *values.shape[1:]), torch.empty_like(given)
        parts = recalled, *recalled.split(2 * units, 3), gates, *gates.chunk(2, 3), values, states[:-1], states[1:]
        for whole, for_gates, for_value, both, reset, update, value, last, state in zip(*parts, strict=True):
            torch.baddbmm(biases, last, weights, out=whole)
            both.add_(for_gates).sigmoid_()
            torch.lerp(value.addcmul_(reset, for_value).tanh_(), last, update, out=state)
        context.save_for_backward(weights, gates, values, recalled[..., 2 * units :], states)
        return states[1:]

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, gates, values, recalled, states = context.saved_tensors
        (reset, update), lasts, aten = gates.chunk(2, 3), states[:-1], torch.ops.aten
        # Each gate's gradient is the state's times a factor that is known beforehand, for all steps at once.
        by_value = aten.tanh_backward(1 - update, values)
        by_gates = aten.sigmoid_backward(by_value * recalled, reset), aten.sigmoid_backward(lasts - values, update)
        factors = torch.stack([*by_gates, by_value * reset], 3)
        slopes, by_recalled, back = outer.clone(memory_format=torch.contiguous_format), factors.flatten(3), weights.mT
        parts = slopes[:-1], slopes[1:], slopes[1:, :, :, None], update[1:], factors[1:], by_recalled[1:]
        for earlier, slope, spread, kept, factor, flat in reversed(list(zip(*parts, strict=True))):
            factor.mul_(spread)
            earlier.addcmul_(slope, kept).baddbmm_(flat, back)
        factors[0].mul_(slopes[0, :, :, None])
        by_weights, by_biases = torch.einsum("tgru,tgrv->guv", lasts, by_recalled), by_recalled.sum((0, 2))[:, None]
        torch.mul(slopes, by_value, out=factors[..., 2, :])
        return by_recalled, by_weights, by_biases


def gru_states(grus: Sequence[nn.GRU], inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """What each one-layer, batch-first GRU makes of its own input. All have the same shape."""
    if inputs[0].device.type != "cpu":
        return [gru(own)[0] for gru, own in zip(grus, inputs, strict=True)]
    into, over, into_biases, over_biases = zip(*(gru.parameters() for gru in grus), strict=True)
    given = torch.stack([*map(functional.linear, (own.transpose(0, 1) for own in inputs), into, into_biases)], 1)
    weights, biases = torch.stack(over).mT.to(given.dtype), torch.stack(over_biases)[:, None].to(given.dtype)
    states: Tensor = _Steps.apply(given, weights, biases)  # type: ignore[no-untyped-call]
    return states.permute(1, 2, 0, 3).unbind()

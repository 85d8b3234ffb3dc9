"""Time one layer of an encoder's shape on this machine. Random weights do, so nothing need be downloaded for it."""

import time
from functools import cache
from typing import Any

import torch
from torch import nn

from atc_plugins.encoders.architectures import Architecture
from atc_plugins.encoders.bert import Layer
from atc_plugins.encoders.engine import BATCH_TOKENS
from atc_plugins.encoders.network import prepack
from atc_plugins.neural.device import find_device

_NAMES = Architecture()
_SAMPLE_SECONDS = 0.08


class _RandomWeights:
    def __init__(self, size: int) -> None:
        self._size = size

    def linear(self, *names: str) -> nn.Linear:
        size = self._size
        return nn.Linear(
            size * (4 if names == (_NAMES.down,) else 1), size * (4 if names == (_NAMES.up,) else len(names))
        )

    def norm(self, name: str, epsilon: float) -> nn.LayerNorm:
        return nn.LayerNorm(self._size)


@cache
def seconds_a_token(size: int, heads: int, steps: int, requested: str, *, bf16: bool, training: bool) -> float:
    """On one core, in sequences of `steps` tokens."""
    device, weights = find_device(requested), _RandomWeights(size)
    source: Any = weights
    layer = Layer(source, _NAMES, "", heads, 1e-12, "gelu").to(device)
    states = torch.randn(max(1, BATCH_TOKENS[device.type] * (1 + training) // steps), steps, size, device=device)
    if training:
        optimizer = torch.optim.AdamW(layer.parameters(), fused=True)
    elif bf16:
        states = states.bfloat16()
        prepack(layer.bfloat16().eval().requires_grad_(False))
    laps: list[float] = []
    while len(laps) < 3 or sum(laps[1:]) < _SAMPLE_SECONDS:
        started = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16 and training), torch.set_grad_enabled(training):
            total = layer.train(training)(states.requires_grad_(training), None, None).sum()
        if training:
            total.backward()
            nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        total.item()
        laps.append(time.perf_counter() - started)
    # The first lap sets the kernels up.
    return sorted(laps[1:])[(len(laps) - 2) // 2] / states.shape[:2].numel()

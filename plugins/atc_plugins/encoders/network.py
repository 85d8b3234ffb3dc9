"""A slice of an encoder's layers, behind one interface for every architecture."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from atc_plugins.neural.loop import Perturbation


class Slice(nn.Module):
    """The layers after `start`, up to and including `stop`. With `start` 0 it has the embeddings too.

    `layers` is keyed by number, from 1. `tokens` is the table of token vectors.
    """

    layers: nn.ModuleDict
    tokens: nn.Embedding

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop
        self.perturbation = Perturbation()
        self.cached_layer = 0
        """This layer's states are rounded as the cache rounds them, so that using the cache changes nothing."""

    def as_cached(self, number: int, states: Tensor) -> Tensor:
        return states.bfloat16().to(states.dtype) if number == self.cached_layer else states

    def forward(
        self, ids: Tensor, types: Tensor, visible: Tensor, states: Tensor | None, taps: Sequence[int]
    ) -> list[Tensor]:
        """The states after each layer in `taps`. `states` are those after layer `start`, unless that is 0."""
        raise NotImplementedError

    def freeze(self, dtype: torch.dtype, device: torch.device) -> None:
        """Make it fast, for inference only."""
        self.eval().requires_grad_(False).to(device, dtype)

"""A slice of an encoder's layers, behind one interface for every architecture."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from atc_plugins.neural.loop import Perturbation


class _Prepacked(nn.Module):
    """A frozen linear layer whose matrix is already in the layout that oneDNN would convert it to on each call."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._matrix = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 512)
        self._bias = layer.bias
        # Some architectures ask their layers for their type.
        self.weight = layer.weight.new_empty(0)

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self._matrix, self._bias, "none", [], "")
        return output


def prepack(module: nn.Module) -> None:
    """Replace the frozen linear layers inside a module, where that makes them faster."""
    for parent in list(module.modules()) if torch.backends.mkldnn.is_available() else ():
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.bfloat16:
                setattr(parent, name, _Prepacked(child))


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
        prepack(self.eval().requires_grad_(False).to(device, dtype))


class NoLayers(Slice):
    """Cached states as they are."""

    def forward(
        self, ids: Tensor, types: Tensor, visible: Tensor, states: Tensor | None, taps: Sequence[int]
    ) -> list[Tensor]:
        assert states is not None
        return [self.perturbation(states if torch.is_autocast_enabled(states.device.type) else states.float())]

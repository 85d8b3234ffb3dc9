"""atc's own layers for BERT-shaped encoders, NEZHA among them.

They exist for what transformers does not offer: NEZHA, a turn-causal mask, starting from cached states, and
attention and matrix products arranged for a CPU.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from atc_plugins.encoders.architectures import Architecture, activation_of
from atc_plugins.encoders.hub import Checkpoint
from atc_plugins.encoders.network import Slice, prepack
from atc_plugins.encoders.weights import Weights
from atc_plugins.neural.layers import Dropout, sinusoids

_DROPOUT = 0.1
_ACTIVATIONS = {"gelu": nn.GELU(), "gelu_new": nn.GELU("tanh"), "relu": nn.ReLU()}


class Layer(nn.Module):
    def __init__(
        self, weights: Weights, names: Architecture, prefix: str, heads: int, epsilon: float, activation: str
    ) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(_DROPOUT)
        self.project: nn.Module = weights.linear(*(prefix + name for name in names.query_key_value))
        self.mix: nn.Module = weights.linear(prefix + names.mix)
        self.mix_norm = weights.norm(prefix + names.mix_norm, epsilon)
        self.up: nn.Module = weights.linear(prefix + names.up)
        self.activation = _ACTIVATIONS[activation]
        self.down: nn.Module = weights.linear(prefix + names.down)
        self.norm = weights.norm(prefix + names.norm, epsilon)

    def forward(self, states: Tensor, barrier: Tensor | None, distances: Tensor | None) -> Tensor:
        packs, steps, size = states.shape
        parts = self.project(states).view(packs, steps, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        query, key, value = parts.contiguous()
        query = query * query.shape[-1] ** -0.5
        # On a CPU in bf16, plain products beat the fused attention kernel.
        scores = query @ key.mT
        if distances is not None:
            scores += torch.einsum("phid,ijd->phij", query, distances)
        if barrier is not None:
            scores += barrier
        attention = scores.softmax(-1)
        mixed = attention @ value
        if distances is not None:
            mixed = mixed + torch.einsum("phij,ijd->phid", attention, distances)
        mixed = self.mix(mixed.transpose(1, 2).reshape(packs, steps, size))
        states = self.mix_norm(states + self.dropout(mixed))
        output = self.down(self.activation(self.up(states)))
        result: Tensor = self.norm(states + self.dropout(output))
        return result


class BertSlice(Slice):
    relative: Tensor | None

    def __init__(
        self, checkpoint: Checkpoint, names: Architecture, start: int, stop: int, weights: Weights | None = None
    ) -> None:
        super().__init__(start, stop)
        weights = weights or Weights(checkpoint)
        prefixes = {str(number + 1): names.layer.format(number) for number in range(start, stop)}
        epsilon = checkpoint.setting("layer_norm_eps", default=names.epsilon)
        shape = (checkpoint.attention_heads, epsilon, activation_of(checkpoint.config))
        # ALBERT's layers all have one name, and so stay one module.
        built = {prefix: Layer(weights, names, prefix, *shape) for prefix in dict.fromkeys(prefixes.values())}
        self.layers = nn.ModuleDict({number: built[prefix] for number, prefix in prefixes.items()})
        relative = None
        if names.positions is None:
            # NEZHA has a fixed vector for each distance from `-reach` to `reach`.
            reach = checkpoint.setting("max_relative_position", default=64)
            relative = sinusoids(2 * reach + 1, checkpoint.size // checkpoint.attention_heads)
        self.register_buffer("relative", relative, persistent=False)
        if start == 0:
            self.tokens = weights.table(*names.tokens)
            self.positions = weights.table(names.positions) if names.positions else None
            self.types = weights.table(names.types) if names.types else None
            self.first_position = names.first_position
            self.dropout = Dropout(_DROPOUT)
            self.norm = weights.norm(names.embedding_norm, epsilon)
            widened = names.projection and f"{names.projection}.weight" in weights
            self.widen = weights.linear(str(names.projection)) if widened else nn.Identity()

    def _embed(self, ids: Tensor, types: Tensor) -> Tensor:
        vectors = self.perturbation(self.tokens(ids))
        if self.positions:
            vectors = vectors + self.positions.weight[self.first_position : self.first_position + ids.shape[1]]
        if self.types:
            vectors = vectors + self.types(types.clamp(max=self.types.num_embeddings - 1))
        states: Tensor = self.widen(self.dropout(self.norm(vectors)))
        return states

    def forward(
        self, ids: Tensor, types: Tensor, visible: Tensor, states: Tensor | None, taps: Sequence[int]
    ) -> list[Tensor]:
        states = self._embed(ids, types) if states is None else self.perturbation(states)
        if self.layers:
            states = states.to(next(self.layers.parameters()).dtype)
        # A traced graph must serve padded batches too.
        open_to_all = not torch.compiler.is_compiling() and visible.all()
        barrier = None if open_to_all else torch.where(visible, 0, -1e4)[:, None].to(states.dtype)
        distances = None
        if self.relative is not None:
            steps, reach = torch.arange(ids.shape[1], device=ids.device), len(self.relative) // 2
            distances = self.relative[(steps - steps[:, None]).clamp(-reach, reach) + reach].to(states.dtype)
        found = {self.start: states}
        for number, layer in self.layers.items():
            states = self.as_cached(int(number), layer(states, barrier, distances))
            if int(number) in taps:
                found[int(number)] = states
        return [found[tap] for tap in taps]

    def freeze(self, dtype: torch.dtype, device: torch.device) -> None:
        # The embeddings stay as they are: converting a large table costs more than it saves.
        self.eval().requires_grad_(False).to(device)
        prepack(self.layers.to(dtype))

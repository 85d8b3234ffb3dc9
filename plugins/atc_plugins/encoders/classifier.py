"""An encoder's tuned layers with a head on their pooled states."""

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from atc_plugins.encoders.network import Slice
from atc_plugins.encoders.pooling import pack_groups, pool_rows, pool_spans
from atc_plugins.neural.layers import ContextHead


class Classifier(nn.Module):
    def __init__(self, encoder: Slice, head: ContextHead) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        nn.init.normal_(head.vectors.weight, std=0.005)

    def forward(self, tokens: list[Tensor], states: Tensor | None, weights: list[Tensor], indicators: Tensor) -> Tensor:
        def encode(group: slice) -> Tensor:
            lower = None if states is None else states[group]
            [top] = self.encoder(*(part[group] for part in tokens), lower, [self.encoder.stop])
            return pool_spans(top, weights[0][group])

        groups = pack_groups(tokens[0].shape)
        # Recomputing each group for the gradient bounds the memory; FGM must see every group exactly once.
        recompute = len(groups) > 1 and self.training and not self.encoder.perturbation.watching
        spans = [checkpoint(encode, group, use_reentrant=False) if recompute else encode(group) for group in groups]
        logits: Tensor = self.head(pool_rows(spans, weights[1])[:, None], indicators)
        return logits

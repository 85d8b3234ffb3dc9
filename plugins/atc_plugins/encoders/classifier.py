"""An encoder's tuned layers with a head on their pooled states."""

from torch import Tensor, nn

from atc_plugins.encoders.network import Slice
from atc_plugins.encoders.pooling import pool
from atc_plugins.neural.layers import ContextHead


class Classifier(nn.Module):
    def __init__(self, encoder: Slice, head: ContextHead) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        nn.init.normal_(head.vectors.weight, std=0.005)

    def forward(self, tokens: list[Tensor], states: Tensor | None, weights: list[Tensor], indicators: Tensor) -> Tensor:
        [states] = self.encoder(*tokens, states, [self.encoder.stop])
        logits: Tensor = self.head(pool(states, *weights)[:, None], indicators)
        return logits

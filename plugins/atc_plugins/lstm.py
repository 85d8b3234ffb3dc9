from typing import TYPE_CHECKING

import atc
from atc_plugins.neural.turns import TurnModel

if TYPE_CHECKING:
    from torch import nn


class LSTM(TurnModel):
    """A bidirectional LSTM over each turn's tokens, max-pooled."""

    name = "lstm"

    def reader(self) -> "nn.Module":
        from atc_plugins.neural.layers import BiLSTMReader

        return BiLSTMReader(self.params.embedding, self.params.hidden, self.params.layers)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [LSTM]

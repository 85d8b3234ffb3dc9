from typing import TYPE_CHECKING

import atc
from atc_plugins.neural.turns import TurnModel, TurnParams

if TYPE_CHECKING:
    from torch import nn


class BiSRU(TurnModel):
    """Bidirectional SRU layers shared by all heads, with attention for each head."""

    name = "bisru"

    class Params(TurnParams):
        hidden: int = atc.fixed(48, ge=2, le=2048, about="Units a direction.")
        layers: int = atc.fixed(2, ge=1, le=12, about="Recurrent layers.")

    def reader(self) -> "nn.Module":
        from atc_plugins.neural.sru import BiSRUReader

        return BiSRUReader(self.params.embedding, self.params.hidden, self.params.layers, len(self.heads))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [BiSRU]

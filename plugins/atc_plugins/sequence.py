from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import atc
from atc_plugins.encoders.source import EncoderModel
from atc_plugins.encoders.vectors import FrozenParams
from atc_plugins.neural.context import ContextModel, ContextParams
from atc_plugins.text.structure import Speakers

if TYPE_CHECKING:
    from torch import nn


class TurnSequence(EncoderModel, ContextModel):
    """A recurrent network over the window's turn vectors, from a frozen pretrained encoder."""

    name = "sequence"
    window = atc.Window(3, 3)

    class Params(FrozenParams, ContextParams):
        learning_rate: float = atc.tuned(2e-3, 5e-4, 5e-3, log=True, gt=0, about="Peak learning rate of AdamW.")
        dropout: float = atc.tuned(0.3, 0.1, 0.5, ge=0, lt=1, about="Dropout of the turn vectors.")
        epochs: int = atc.fixed(4, ge=1, about="Most passes; the learning rate falls to zero over them.")
        components: int = atc.fixed(384, ge=1, about="Principal components read of each turn's vector.")
        hidden: int = atc.fixed(64, ge=2, le=2048, about="Units a direction.")

    params: Params

    @classmethod
    def features(cls, params: Params) -> Sequence[atc.Feature]:
        return params.features

    def network(self, texts: atc.Texts) -> "nn.Module":
        from atc_plugins.neural.layers import WindowNetwork

        params = self.params
        head = self.head(texts, 3 * params.hidden, params.dropout)
        return WindowNetwork(
            min(params.components, params.vectors(texts).shape[1]), params.hidden, params.dropout, head
        )

    def inputs(self, texts: atc.Texts) -> Sequence[Any]:
        before, after = texts.window
        rows = np.stack([texts.neighbours(offset) for offset in range(-before, after + 1)], 1)
        seen, places = np.unique(rows, return_inverse=True)
        speaker = texts.feature(Speakers())["same"]
        marks = np.stack([rows >= 0, (rows >= 0) & (speaker[rows] == speaker[texts.rows, None])], 2)
        # The vectors have unit length; this brings their components to the scale that the layers start at.
        turns = 8 * self.params.vectors(texts)[seen, : self.params.components]
        return turns, places, marks.astype(np.float32), before, self.extras(texts)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return float(0.3 + 1.2e-4 * params.epochs * len(texts))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [TurnSequence]

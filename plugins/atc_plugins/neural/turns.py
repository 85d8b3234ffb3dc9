"""Models that read each turn's tokens once a batch, and give a turn its neighbours' vectors as context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import atc
from atc_plugins.neural.model import NeuralModel, NeuralParams
from atc_plugins.text.context import block_count, window_blocks
from atc_plugins.text.structure import turn_taking
from atc_plugins.text.tokens import TokenSequences, Unit

if TYPE_CHECKING:
    from torch import nn

# Consecutive turns in one batch share their context.
_RUN = 16
_MIN_STEPS_AN_EPOCH = 30


class TurnParams(NeuralParams):
    dropout: float = atc.tuned(0.3, 0.1, 0.6, ge=0, lt=1, about="Dropout of word vectors and turn vectors.")
    unit: Unit = atc.tuned("characters", choices=["characters", "words"], about="How Chinese is split.")
    embedding: int = atc.fixed(64, ge=2, le=2048, about="Dimensions of a token's vector.")
    hidden: int = atc.fixed(64, ge=2, le=2048, about="Units a direction.")
    layers: int = atc.fixed(1, ge=1, le=12, about="Recurrent layers.")
    max_tokens: int = atc.fixed(1024, ge=2, about="Tokens read of a longer text.")


class TurnModel(NeuralModel):
    """Define `reader`."""

    Params: ClassVar[type[atc.Params]] = TurnParams
    params: TurnParams
    window = atc.Window(1, 1)

    def reader(self) -> "nn.Module":
        """Maps token vectors and their mask to `[turns, 1 or heads, 2 * hidden]`."""
        raise NotImplementedError

    def _sequences(self, texts: atc.Texts) -> Any:
        return texts.feature(TokenSequences(unit=self.params.unit))

    def network(self, texts: atc.Texts) -> "nn.Module":
        from atc_plugins.neural.layers import ContextHead, TurnNetwork

        size = 2 * self.params.hidden * block_count(texts.window)
        head = ContextHead(size, turn_taking(texts[:1]).shape[1], self.heads, self.params.dropout)
        return TurnNetwork(
            self._sequences(texts)["size"], self.params.embedding, self.params.dropout, self.reader(), head
        )

    def batches(self, texts: atc.Texts, shuffle: np.random.Generator | None) -> list[atc.Rows]:
        size = self.params.batch_size
        order = np.argsort(texts.rows)
        if shuffle:
            size = min(size, max(4, len(texts) // _MIN_STEPS_AN_EPOCH))
            run = min(_RUN, size // 2 + 1) if texts.window.offsets else 1
            runs = (np.arange(len(texts)) + shuffle.integers(run)) // run
            order = order[np.argsort(shuffle.permutation(runs[-1] + 1)[runs], kind="stable")]
        return np.array_split(order, -(-len(texts) // size))

    def inputs(self, texts: atc.Texts) -> Sequence[Any]:
        sequences = self._sequences(texts)
        seen, blocks = window_blocks(texts)
        starts = sequences["starts"][seen]
        lengths = np.minimum(sequences["starts"][seen + 1] - starts, self.params.max_tokens)
        # Turns of like length are read together, so that one long turn does not pad all the others.
        bands = np.maximum(np.log(lengths.max() / lengths) // np.log(2.5), 0).clip(max=2)
        order = np.argsort(bands, kind="stable")
        padded = []
        for band in np.unique(bands):
            steps = np.arange(lengths[bands == band].max())
            real = steps < lengths[bands == band, None]
            padded.append((sequences["ids"][(starts[bands == band, None] + steps) * real] * real).astype(np.int64))
        return padded, np.stack([block.toarray()[:, order] for block in blocks]), turn_taking(texts).toarray()

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        tokens = sum(map(len, texts.text)) / (1 if texts.language == "zh" else 4)
        return float(0.5 + 1.5e-5 * params.epochs * tokens * (params.hidden / 64) ** 1.5)

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.words.baseline import SpelledBaseline, SpelledParams
from atc_plugins.words.model import AttendingModel, Band
from atc_plugins.words.tags import Tags

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class AttentionBiLSTMParams(SpelledParams):
    hidden: int = atc.fixed(32, ge=2, le=2048, about="Units a direction, for the words and for the characters.")
    tag_size: int = atc.fixed(16, ge=2, le=256, about="Dimensions of a tag's vector, and units a direction for tags.")

    @property
    def tags(self) -> Tags:
        return Tags(sequences=self.sequences)


class AttentionBiLSTM(SpelledBaseline, AttendingModel):
    """Bidirectional LSTMs with attention over the words, the characters and the parts of speech."""

    name = "attention_bilstm"
    pace = 1.8
    Params = AttentionBiLSTMParams
    params: AttentionBiLSTMParams

    def band(self, texts: atc.Texts, rows: atc.Rows, tokens: atc.Rows, real: NDArray[np.bool_]) -> Band:
        words = texts.feature(self.params.sequences)["words"][tokens]
        return super().band(texts, rows, tokens, real) | {"tags": texts.feature(self.params.tags)["tags"][words]}

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from torch import nn

        from atc_plugins.words.letters import LetterVectors
        from atc_plugins.words.recurrent import ThreeStreamReader

        params, letters = self.params, LetterVectors(self.params, texts)
        tags = nn.Embedding(2 + len(texts.fitted(params.tags)["vocabulary"]), params.tag_size)
        return ThreeStreamReader(words.size, letters, tags, params.hidden, params.layers, len(self.heads))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [AttentionBiLSTM]

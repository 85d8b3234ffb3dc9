from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Baseline

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class TextRCNN(Baseline):
    """Each word with its context from a bidirectional LSTM, through a tanh layer, max-pooled."""

    name = "textrcnn"
    pace = 0.35

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.recurrent import RCNNReader

        return RCNNReader(words.size, self.params.hidden, self.params.layers)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [TextRCNN]

from typing import TYPE_CHECKING

import atc
from atc_plugins.words.model import WordModel

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class LSTM(WordModel):
    """A bidirectional LSTM over each turn's tokens, max-pooled."""

    name = "lstm"

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.recurrent import BiLSTMReader

        return BiLSTMReader(words.size, self.params.hidden, self.params.layers)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [LSTM]

from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Baseline

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class GRU(Baseline):
    """A bidirectional GRU over each turn's tokens, max-pooled."""

    name = "gru"
    pace = 0.4

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.recurrent import BiGRUReader

        return BiGRUReader(words.size, self.params.hidden, self.params.layers)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [GRU]

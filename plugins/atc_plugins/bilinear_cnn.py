from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Kernels, SpelledBaseline, SpelledParams

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class BilinearCNNParams(SpelledParams):
    kernels: Kernels = atc.fixed((2, 3), about="The widths of the filters.")
    hidden: int = atc.fixed(64, ge=2, le=2048, about="Filters of each width.")
    layers: int = atc.fixed(1, ge=1, le=1, about="The convolutions lie side by side, in one layer.")
    factors: int = atc.fixed(16, ge=1, le=256, about="Values that each CNN brings to the outer product.")


class BilinearCNN(SpelledBaseline):
    """A CNN over the words and one over the characters, joined by their outer product."""

    name = "bilinear_cnn"
    pace = 0.3
    Params = BilinearCNNParams
    params: BilinearCNNParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.convolutional import BilinearReader
        from atc_plugins.words.letters import LetterVectors

        params = self.params
        return BilinearReader(words.size, LetterVectors(params, texts), params.hidden, params.kernels, params.factors)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [BilinearCNN]

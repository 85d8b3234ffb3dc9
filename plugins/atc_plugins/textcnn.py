from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Baseline, BaselineParams, Kernels

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class TextCNNParams(BaselineParams):
    kernels: Kernels = atc.fixed((2, 3, 4), about="The widths of the filters.")
    hidden: int = atc.fixed(64, ge=2, le=2048, about="Filters of each width.")
    layers: int = atc.fixed(1, ge=1, le=1, about="The convolutions lie side by side, in one layer.")


class TextCNN(Baseline):
    """Convolutions of several widths over each turn's tokens, max-pooled."""

    name = "textcnn"
    pace = 0.25
    Params = TextCNNParams
    params: TextCNNParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.convolutional import CNNReader

        return CNNReader(words.size, self.params.hidden, self.params.kernels)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [TextCNN]

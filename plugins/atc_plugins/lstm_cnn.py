from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Baseline, BaselineParams, Kernels

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class LSTMCNNParams(BaselineParams):
    kernels: Kernels = atc.fixed((2, 3), about="The widths of the filters.")
    filters: int = atc.fixed(64, ge=2, le=2048, about="Filters of each width.")


class LSTMCNN(Baseline):
    """Convolutions over the states of a one-way LSTM, max-pooled."""

    name = "lstm_cnn"
    pace = 0.3
    Params = LSTMCNNParams
    params: LSTMCNNParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.convolutional import LSTMCNNReader

        params = self.params
        return LSTMCNNReader(words.size, params.hidden, params.layers, params.filters, params.kernels)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [LSTMCNN]

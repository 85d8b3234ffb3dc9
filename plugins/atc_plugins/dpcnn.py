from typing import TYPE_CHECKING

import atc
from atc_plugins.words.baseline import Baseline, BaselineParams

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class DPCNNParams(BaselineParams):
    hidden: int = atc.fixed(48, ge=2, le=2048, about="Filters of each convolution.")
    layers: int = atc.fixed(4, ge=1, le=12, about="Blocks of two convolutions; each doubles what a filter spans.")


class DPCNN(Baseline):
    """A deep pyramid of residual convolutions, which halves the text from block to block."""

    name = "dpcnn"
    pace = 0.4
    Params = DPCNNParams
    params: DPCNNParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.convolutional import PyramidReader

        return PyramidReader(words.size, self.params.hidden, self.params.layers)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [DPCNN]

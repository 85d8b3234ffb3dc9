from typing import TYPE_CHECKING

import atc
from atc_plugins.words.aspects import AspectModel, AspectParams

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class GCAEParams(AspectParams):
    lstm: bool = atc.fixed(True, about="Read the words with a one-way LSTM first.")
    hidden: int = atc.fixed(128, ge=2, le=2048, about="Units of that LSTM.")
    filters: int = atc.fixed(96, ge=2, le=2048, about="Filters of each of the two convolutions.")
    kernel: int = atc.fixed(3, ge=1, le=9, about="Words that a filter spans.")


class GCAE(AspectModel):
    """Convolutions whose gates open for one aspect, given by its keywords or by the target term."""

    name = "gcae"
    explains_by = "what its gates let through"
    Params = GCAEParams
    params: GCAEParams

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.gated import GatedReader

        return GatedReader(words, self.params, terms=bool(texts.corpus.target))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [GCAE]

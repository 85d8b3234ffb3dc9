from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.words.aspects import AspectModel, AspectParams
from atc_plugins.words.model import Band
from atc_plugins.words.parses import Trees, tree_distances

if TYPE_CHECKING:
    from atc_plugins.words.network import Reader, WordVectors


class SyntaxParams(AspectParams):
    reach: int = atc.tuned(5, 2, 8, ge=1, le=100, about="The farthest that attention goes in the dependency tree.")
    aspect_embeddings: int = atc.fixed(8, ge=1, le=256, about="Learned vectors from which a target's is mixed.")
    reconstruction: float = atc.fixed(0.1, ge=0, about="Weight of the loss that keeps that mix near the target.")
    orthogonality: float = atc.fixed(0.1, ge=0, about="Weight of the loss that keeps those vectors apart.")
    parser: str | None = atc.fixed(None, about="The spaCy model, if data.parse gives no parse; else by language.")

    @property
    def trees(self) -> Trees:
        return Trees(unit=self.unit, parser=self.parser)


class SyntaxAttention(AspectModel):
    """An LSTM whose attention fades with a word's distance from the target in the dependency tree."""

    name = "syntax_attention"
    Params = SyntaxParams
    params: SyntaxParams

    @classmethod
    def features(cls, params: Any) -> Sequence[atc.Feature]:
        return [params.trees, *super().features(params)]

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        from atc_plugins.words.syntax import SyntaxReader

        return SyntaxReader(words, self.params)

    def band(self, texts: atc.Texts, rows: atc.Rows, tokens: atc.Rows, real: NDArray[np.bool_]) -> Band:
        band, trees = super().band(texts, rows, tokens, real), texts.feature(self.params.trees)
        if "target" in band:
            sources = band["target"][..., None]
        else:
            sequences = texts.feature(self.params.sequences)
            distinct, places = np.unique(sequences["words"][tokens], return_inverse=True)
            numbers = {sequences["spelled"][word]: number for number, word in enumerate(distinct.tolist())}
            sources = np.stack(
                [np.isin(places, [numbers.get(word, -1) for word in own]) for own in self.keywords.values()], 2
            )
        nodes = np.where(real, trees["node"][tokens], -1)
        return band | {"distances": tree_distances(trees, rows, nodes, sources, self.params.reach)}


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [SyntaxAttention]

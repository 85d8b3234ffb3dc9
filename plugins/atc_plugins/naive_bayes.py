from typing import Any

import numpy as np

import atc
from atc_plugins.heads.bayes import indicators, log_ratios
from atc_plugins.heads.design import Matrix
from atc_plugins.text.design import NGramModel, NGramParams


class NaiveBayes(NGramModel):
    """Multinomial naive Bayes on the same n-grams as `linear`: the quickest model."""

    name = "naive_bayes"

    class Params(NGramParams):
        smoothing: float = atc.tuned(
            1.0, 0.1, 10, log=True, gt=0, about="How far a rare n-gram's evidence is discounted."
        )

    params: Params

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        counts = self.design(texts).transposed(indicators(self.heads, labels))
        blocks = (counts[:-1, block] for block in self.heads.blocks)
        weights = np.hstack([log_ratios(own, own.sum(1, keepdims=True), self.params.smoothing) for own in blocks])
        self.weights = np.vstack([weights, np.log(self.heads.prior(labels))]).astype(np.float16)

    def class_weights(self) -> Matrix:
        return self.weights.astype(np.float32)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.01 + sum(map(len, texts.text)) * (3e-8 + 3e-9 * heads.width)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [NaiveBayes]

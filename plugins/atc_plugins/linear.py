from collections.abc import Sequence
from typing import Any, Self

from scipy import sparse

import atc
from atc_plugins.heads.design import Design
from atc_plugins.heads.logistic import fit_logistic, predict_logistic
from atc_plugins.text.ngrams import TfIdf, character_ngrams
from atc_plugins.text.tokens import parts_of


class Linear(atc.Model):
    """Logistic regression on word and character n-grams, with context in separate blocks."""

    name = "linear"
    window = atc.Window(1, 1)
    tuning_folds = 5
    trials = 12

    class Params(atc.Params):
        c: float = atc.tuned(1.0, 0.3, 60, log=True, gt=0, about="Inverse strength of the L2 penalty.")
        context_weight: float = atc.tuned(0.5, 0.1, 1, ge=0, about="Scale of the neighbouring turns' n-grams.")
        words: int = atc.fixed(2, ge=0, le=5, about="Longest word n-gram.")
        characters: int | None = atc.fixed(None, ge=1, le=8, about="Longest character n-gram; else by language.")

    params: Params

    def _design(self, texts: atc.Texts) -> Design:
        characters = self.params.characters or character_ngrams(texts.language)
        features = [TfIdf(words=self.params.words, characters=characters, part=p) for p in parts_of(texts.corpus)]
        matrices = [texts.feature(feature)["matrix"] for feature in features]
        matrix = matrices[0] if len(matrices) == 1 else sparse.hstack(matrices, "csr")
        return Design(texts, matrix, self.params.context_weight, speakers=0.5)

    @classmethod
    def fit_folds(cls, models: Sequence[Self], texts: atc.Texts, labels: atc.Labels) -> None:
        first = models[0]
        solved = fit_logistic(first._design(texts), first.heads, labels, 1 / first.params.c)
        for model, weights in zip(models, solved, strict=True):
            model.weights = weights

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        self.weights = fit_logistic(self._design(texts), self.heads, labels[None], 1 / self.params.c)[0]

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        return predict_logistic(self._design(texts), self.heads, self.weights)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.02 + 3e-7 * sum(map(len, texts.text)) * (heads.width - len(heads))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Linear]

from collections.abc import Sequence
from typing import Any, Self

import atc
from atc_plugins.heads.design import Matrix
from atc_plugins.heads.logistic import class_weights, fit_logistic
from atc_plugins.text.design import NGramModel, NGramParams

# Beyond this many columns, more folds in one problem save no time.
_COLUMNS_A_JOB = 64


class Linear(NGramModel):
    """Logistic regression on word and character n-grams, with context in separate blocks."""

    name = "linear"
    tuning_folds = 5
    trials = 12

    class Params(NGramParams):
        c: float = atc.tuned(1.0, 0.3, 60, log=True, gt=0, about="Inverse strength of the L2 penalty.")
        bayes: bool = atc.fixed(False, about="Scale each n-gram by its naive-Bayes log-count ratio.")

    params: Params

    def _solve(self, texts: atc.Texts, labels: atc.Labels) -> list[list[Matrix]]:
        return fit_logistic(self.design(texts), self.heads, labels, 1 / self.params.c, bayes=self.params.bayes)

    @classmethod
    def fit_folds(cls, models: Sequence[Self], texts: atc.Texts, labels: atc.Labels) -> None:
        for model, weights in zip(models, models[0]._solve(texts, labels), strict=True):
            model.weights = weights

    @classmethod
    def folds_a_job(cls, params: Any, heads: atc.Heads) -> int:
        return max(1, _COLUMNS_A_JOB // (heads.width - len(heads)))

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        [self.weights] = self._solve(texts, labels[None])

    def class_weights(self) -> Matrix:
        return class_weights(self.weights)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.02 + 1.5e-7 * sum(map(len, texts.text)) * (heads.width - len(heads))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Linear]

import warnings
from typing import Any

import numpy as np

import atc
from atc_plugins.heads.design import Matrix
from atc_plugins.text.design import NGramModel, NGramParams

# Margins become rough logits; the stack learns their exact scale.
_SHARPNESS = 4.0


class LinearSVM(NGramModel):
    """A linear SVM on the same n-grams as `linear`, each class against the rest. It is quicker with many classes."""

    name = "linear_svm"

    class Params(NGramParams):
        c: float = atc.tuned(0.5, 0.05, 3, log=True, gt=0, about="Inverse strength of the L2 penalty.")

    params: Params

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        matrix = self.design(texts).sparse()
        weights = np.zeros((matrix.shape[1], self.heads.width), np.float32)
        for block, column in zip(self.heads.blocks, labels.T, strict=True):
            known = column >= 0
            seen = block.start + np.unique(column[known])
            # The last column is the constant. A class with no rows is always beyond the margin.
            weights[-1, block], weights[-1, seen] = -2, 0
            if len(seen) > 1:
                learner = LinearSVC(C=self.params.c, dual=True, tol=0.1, fit_intercept=False, random_state=self.seed)
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    found = learner.fit(matrix if known.all() else matrix[known], column[known]).coef_.T
                weights[:, seen] = found * [-0.5, 0.5] if len(seen) == 2 else found
        self.weights = (_SHARPNESS * weights).astype(np.float16)

    def class_weights(self) -> Matrix:
        return self.weights.astype(np.float32)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.05 + sum(map(len, texts.text)) * (2e-7 * len(heads) + 3e-8 * heads.width)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [LinearSVM]

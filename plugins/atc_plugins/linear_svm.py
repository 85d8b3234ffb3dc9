import warnings
from typing import Any

import numpy as np

import atc
from atc_plugins.heads.bayes import squared_scales
from atc_plugins.heads.design import Matrix
from atc_plugins.text.design import NGramModel, NGramParams

# Margins become rough logits; the stack learns their exact scale.
_SHARPNESS = 4.0


class LinearSVM(NGramModel):
    """A linear SVM on the same n-grams as `linear`, each class against the rest. It is quicker with many classes."""

    name = "linear_svm"

    class Params(NGramParams):
        c: float = atc.tuned(0.5, 0.05, 3, log=True, gt=0, about="Inverse strength of the L2 penalty.")
        bayes: bool = atc.fixed(False, about="Scale each n-gram by its naive-Bayes log-count ratio: NB-SVM.")

    params: Params

    def _margins(self, matrix: Any, labels: atc.Rows) -> Matrix:
        """Weights for each class, or for the second of two."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        learner = LinearSVC(C=self.params.c, dual=True, tol=0.1, fit_intercept=False, random_state=self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return np.asarray(learner.fit(matrix, labels).coef_.T)

    def _bayes_margins(self, matrix: Any, labels: atc.Rows) -> Matrix:
        """The same, but each class scales the columns in its own way."""
        classes, every, found = np.unique(labels), matrix.sum(0)[:, None], []
        for own in (labels == label for label in classes[len(classes) == 2 :]):
            scales = np.sqrt(squared_scales((own @ matrix)[:, None], every))
            scales[-1] = 1
            scaled = matrix.copy()
            scaled.data *= scales[matrix.indices, 0]
            found.append(scales * self._margins(scaled, own))
        return np.hstack(found)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        matrix, margins = self.design(texts).sparse(), self._bayes_margins if self.params.bayes else self._margins
        weights = np.zeros((matrix.shape[1], self.heads.width), np.float32)
        for block, column in zip(self.heads.blocks, labels.T, strict=True):
            known = column >= 0
            seen = block.start + np.unique(column[known])
            # The last column is the constant. A class with no rows is always beyond the margin.
            weights[-1, block], weights[-1, seen] = -2, 0
            if len(seen) > 1:
                found = margins(matrix if known.all() else matrix[known], column[known])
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

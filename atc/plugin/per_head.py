"""Models made of one single-head learner a head."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows, Texts
from atc.plugin.model import Dev, Model


class PerHeadModel(Model):
    """Define `fit_head` and `predict_head`. Unannotated rows and absent classes never reach them."""

    def fit_head(self, texts: Texts, labels: Rows, dev: Dev | None) -> Any:
        """Return a fitted learner. `labels` is a flat array in which every class from 0 up occurs."""
        raise NotImplementedError

    def predict_head(self, learner: Any, texts: Texts) -> NDArray[np.floating]:
        """Return `[rows, classes]` probabilities for the classes that `fit_head` saw."""
        raise NotImplementedError

    def fit(self, texts: Texts, labels: Labels, dev: Dev | None) -> None:
        self.prior = self.heads.prior(labels)
        self.seen = [np.unique(column[column >= 0]) for column in labels.T]
        self.learners = []
        for head, seen in enumerate(self.seen):
            stop = dev and _narrow(dev.texts, dev.labels[:, head], seen)
            train = _narrow(texts, labels[:, head], seen)
            learner = self.fit_head(*train, stop if stop and len(stop.texts) else None) if len(seen) > 1 else None
            self.learners.append(learner)

    def predict(self, texts: Texts) -> Probabilities:
        proba = np.tile(self.prior, (len(texts), 1))
        for block, seen, learner in zip(self.heads.blocks, self.seen, self.learners, strict=True):
            if learner is not None:
                columns = block.start + seen
                proba[:, columns] = self.predict_head(learner, texts) * self.prior[columns].sum()
        return proba


def _narrow(texts: Texts, labels: Rows, seen: Rows) -> Dev:
    kept = np.isin(labels, seen)
    return Dev(texts[kept], np.searchsorted(seen, labels[kept]))


class SklearnModel(PerHeadModel):
    """Define `pipeline`, and a scikit-learn text pipeline is a plugin."""

    def pipeline(self) -> Any:
        """Return an unfitted classifier that takes a list of strings."""
        raise NotImplementedError(f"{type(self).__name__} must define pipeline(self).")

    def fit_head(self, texts: Texts, labels: Rows, dev: Dev | None) -> Any:
        estimator = self.pipeline()
        unseeded = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]
        return estimator.set_params(**dict.fromkeys(unseeded, self.seed)).fit(texts.strings(), labels)

    def predict_head(self, learner: Any, texts: Texts) -> NDArray[np.floating]:
        if hasattr(learner, "predict_proba"):
            return np.asarray(learner.predict_proba(texts.strings()))
        from scipy.special import softmax

        # Margins stand in for log-odds; the stack learns their scale.
        margins = learner.decision_function(texts.strings())
        return np.asarray(softmax(np.stack([-margins, margins], 1) if margins.ndim == 1 else 2 * margins, 1))

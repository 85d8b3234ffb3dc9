"""Every model's probabilities and decisions, beside the labels: all that scoring needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.bootstrap import resampled_scores
from atc.ensemble.metrics import Metric, Scores, Truth
from atc.plugin.seals import whole
from atc.plugin.state import load_state

if TYPE_CHECKING:
    from atc.data.dataset import Dataset


@dataclass(frozen=True)
class Predictions:
    """The out-of-fold rows or the test rows. `proba` and `predicted` are keyed by model."""

    ids: list[str]
    truth: Truth
    groups: Rows
    folds: Rows
    proba: dict[str, Probabilities]
    predicted: dict[str, Labels]
    rows: Rows | None = None
    """Of out-of-fold rows, their places in the training corpus; of test rows, their twins' there, or -1."""
    lines: Rows | None = None
    positions: Rows | None = None
    """Their lines in their file, and their positions in its table."""

    @classmethod
    def awaiting(
        cls, dataset: "Dataset", heads: Heads, labels: Labels | None, id_column: str | None, twins: Rows
    ) -> "Predictions":
        """The rows of a table that took no part in training, ready to receive predictions."""
        if labels is None:
            labels = np.full((len(dataset.corpus), len(heads)), -1)
        truth = Truth(heads, labels, dataset.dialogue)
        folds = np.zeros(len(labels), np.int64)
        return cls(dataset.ids(id_column), truth, dataset.dialogue, folds, {}, {}, twins, dataset.lines, dataset.order)

    @property
    def labelled(self) -> bool:
        return bool((self.truth.labels >= 0).any())

    def score(self, metric: Metric, model: str) -> float:
        return metric.score(self.truth, self.proba[model], self.predicted[model])

    def fold_scores(self, metric: Metric, model: str) -> list[float]:
        masks = (self.folds == fold for fold in range(self.folds.max() + 1))
        return [metric.score(self.truth[m], self.proba[model][m], self.predicted[model][m]) for m in masks]

    def resampled(self, metric: Metric, model: str) -> Scores:
        return resampled_scores(metric, self.truth, self.groups, self.proba[model], self.predicted[model])

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"truth": [self.truth.labels, self.truth.dialogue]}

    @classmethod
    def from_state(cls, heads: Heads, state: dict[str, Any]) -> "Predictions":
        return cls(truth=Truth(heads, *state.pop("truth")), **state)


@dataclass(frozen=True)
class Results:
    """`resamples` holds each model's bootstrapped out-of-fold scores on the run's metric."""

    oof: Predictions
    test: Predictions | None
    resamples: dict[str, Scores]

    def to_state(self) -> dict[str, Any]:
        return {"oof": self.oof.to_state(), "test": self.test and self.test.to_state(), "resamples": self.resamples}

    @classmethod
    def load(cls, folder: Path, heads: Heads) -> "Results":
        state = load_state(whole(folder))
        test = state["test"] and Predictions.from_state(heads, state["test"])
        return cls(Predictions.from_state(heads, state["oof"]), test, state["resamples"])

"""Turn probabilities into decisions: a threshold for a head of two classes, and class biases for a larger one."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.biases import FEWEST_ROWS, pick_biases
from atc.ensemble.metrics import Metric, Standing, Truth
from atc.ensemble.thresholds import pick_threshold


class Rule(BaseModel):
    """`thresholds` has one a head and `biases` one a class. The joined columns in `never_empty` always get a label."""

    thresholds: list[float]
    biases: list[float] = []
    never_empty: list[str] = []

    @classmethod
    def neutral(cls, heads: Heads) -> "Rule":
        return cls(thresholds=[0.5] * len(heads))

    def decide(self, heads: Heads, proba: Probabilities) -> Labels:
        predicted = np.empty((len(heads), len(proba)), np.int64)
        blocks, thresholds = heads.blocks, np.array(self.thresholds)
        for index, (head, block) in enumerate(zip(heads, blocks, strict=True)):
            if head.size == 2:
                predicted[index] = proba[:, block.start + 1] > thresholds[index]
            else:
                predicted[index] = (proba[:, block] * np.exp(self.biases[block] or np.float32(0))).argmax(1)
        for column in self.never_empty:
            own = np.array(heads.columns[column])
            empty = np.flatnonzero(~predicted[own].any(0))
            nearness = proba[empty][:, [blocks[index].start + 1 for index in own]] / thresholds[own]
            predicted[own[nearness.argmax(1)], empty] = 1
        return predicted.T


@dataclass(frozen=True)
class Judge:
    """Picks the rule that suits a metric."""

    metric: Metric
    class_biases: bool = True

    @property
    def _biased(self) -> bool:
        return self.class_biases and self.metric.wants_biases

    def has_choice(self, heads: Heads) -> bool:
        """Whether there is any threshold or bias to pick."""
        return bool(self.metric.of_confusions) and (self._biased or any(head.size == 2 for head in heads))

    def pick(self, truth: Truth, proba: Probabilities, *, rough: bool = False) -> Rule:
        """Head by head. A `rough` rule is good enough to compare models by."""
        heads, metric = truth.heads, self.metric
        rule = Rule.neutral(heads)
        if self.has_choice(heads):
            standing = Standing(metric, truth, rule.decide(heads, proba))
            biases = np.zeros(heads.width)
            for index, (head, block) in enumerate(zip(heads, heads.blocks, strict=True)):
                gain, table = partial(standing.gains, index), standing.tables[index]
                if head.size == 2 and table.counts.sum(1).min() >= FEWEST_ROWS:
                    rule.thresholds[index], table = pick_threshold(gain, truth, proba, index, table)
                    standing.settle(index, table)
                elif head.size > 2 and self._biased:
                    biases[block] = pick_biases(gain, truth, proba, index, alone=not rough, margins=metric.built_in)
            rule.biases = biases.tolist() if biases.any() else []
        joined = {column: own for column, own in heads.columns.items() if heads[own[0]].column}
        rule.never_empty = [column for column, own in joined.items() if truth.columns[own].any(0).all()]
        return rule

    def best_score(self, truth: Truth, proba: Probabilities) -> float:
        """The score under the rule that suits these very rows: for comparing, not for reporting."""
        return self.metric.score(truth, proba, self.pick(truth, proba, rough=True).decide(truth.heads, proba))

    def cross_fitted(self, truth: Truth, proba: Probabilities, folds: Rows) -> Labels:
        """Decide each fold by the rule picked on the other folds."""
        predicted = np.empty_like(truth.labels)
        for fold in np.unique(folds):
            held = folds == fold
            predicted[held] = self.pick(truth[~held], proba[~held]).decide(truth.heads, proba[held])
        return predicted

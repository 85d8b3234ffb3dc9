"""Metrics. Those that judge decisions read confusion counts, so one call scores every threshold or resample."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.errors import AtcError, suggest

Scores = NDArray[np.float64]
FEW_CLASSES = 12
"""With more, a built-in metric gets a table's margins alone, `[..., 3, classes]` as `_tallies` orders them."""


class Confusion(NamedTuple):
    """One head's `[..., true class, predicted class]` tables. Leading axes hold alternatives to score."""

    counts: Scores
    by_dialogue: Scores
    """The same, with each row weighing one over the number of labelled turns in its dialogue."""


Gain = Callable[[Confusion], Scores]
"""Scores the alternative tables of one head; more is better."""


@dataclass(frozen=True, eq=False)
class Truth:
    """Labels to score against. Without dialogues, each row is a dialogue of its own.

    Test labels may go beyond the heads, with a higher class number or a further column. No prediction is right there.
    """

    heads: Heads
    labels: Labels
    dialogue: Rows

    def __getitem__(self, positions: NDArray[Any]) -> "Truth":
        return Truth(self.heads, self.labels[positions], self.dialogue[positions])

    @cached_property
    def columns(self) -> Labels:
        """`[heads, rows]` labels."""
        return np.ascontiguousarray(self.labels.T)

    @cached_property
    def annotated(self) -> list[Rows]:
        """For each head, the rows that have a label."""
        return [np.flatnonzero(column >= 0) for column in self.columns]

    @cached_property
    def weights(self) -> Scores | None:
        """`[heads, rows]` weights under which every dialogue sums to 1; None if that is all ones."""
        if np.bincount(self.dialogue).max(initial=0) <= 1:
            return None
        known = self.columns >= 0
        return np.asarray(known / np.maximum([np.bincount(self.dialogue, one)[self.dialogue] for one in known], 1))

    def tables(self, head: int, rows: NDArray[Any], cells: Rows, shape: tuple[int, ...]) -> Confusion:
        """Count `rows` into the flat `cells` of tables of this shape."""
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(np.float64)
        if self.weights is None:
            return Confusion(counts, counts)
        weighted: Any = np.bincount(cells, self.weights[head, rows], counts.size)
        return Confusion(counts, weighted.reshape(shape))

    def cells(self, head: int, predicted: Labels, *, margins: bool = False) -> tuple[Rows, Rows, tuple[int, int]]:
        """What `tables` needs for one head. With `margins`, a row of a large table counts in two or three cells."""
        rows, size = self.annotated[head], self.heads[head].size if head < len(self.heads) else 2
        true = self.columns[head][rows]
        given = predicted[:, head][rows] if head < len(self.heads) else np.zeros_like(true)
        if (highest := int(true.max(initial=0))) >= size:
            # A head of two classes must stay one, or its metrics would change their meaning.
            true, size = (np.where(true > 1, 1 - given, true), 2) if size == 2 else (true, highest + 1)
        if not margins or size <= FEW_CLASSES:
            return rows, true * size + given, (size, size)
        right = true == given
        cells = np.concatenate([true[right], size + true, 2 * size + given])
        return np.concatenate([rows[right], rows, rows]), cells, (3, size)

    def confusion(self, head: int, predicted: Labels, *, margins: bool = False) -> Confusion:
        return self.tables(head, *self.cells(head, predicted, margins=margins))

    def confusions(self, predicted: Labels, *, margins: bool = False) -> list[Confusion]:
        return [self.confusion(head, predicted, margins=margins) for head in range(len(self.columns))]


@dataclass(frozen=True)
class Metric:
    """A score. Give `of_confusions` if it judges decisions, or else `of_probabilities`.

    `of_confusions` gets one `Confusion` a head, and must keep their leading axes.
    `of_probabilities` gets one head's annotated labels and their `[rows, classes]` probabilities.
    """

    name: str
    of_confusions: Callable[[Sequence[Confusion]], Scores] | None = None
    of_probabilities: Callable[[Rows, Probabilities], float] | None = None
    higher_is_better: bool = True
    needs_dialogues: bool = False
    built_in: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if (self.of_confusions is None) == (self.of_probabilities is None):
            raise AtcError(f'The metric "{self.name}" needs one of of_confusions and of_probabilities.')

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def score(self, truth: Truth, proba: Probabilities, predicted: Labels) -> float:
        if self.of_confusions:
            return float(self.of_confusions(truth.confusions(predicted, margins=self.built_in)))
        assert self.of_probabilities
        scores = []
        for labels, block in zip(truth.columns, truth.heads.blocks, strict=False):
            if (known := labels >= 0).any():
                own = proba[known, block]
                # A class that training never saw is scored as the least likely one.
                unseen = labels[known] >= own.shape[1]
                true = np.where(unseen, own.argmin(1), labels[known]) if unseen.any() else labels[known]
                scores.append(self.of_probabilities(true, own))
        return float(np.mean(scores))

    @property
    def wants_biases(self) -> bool:
        """Whether the likeliest class may not be the best answer."""
        return bool(self.of_confusions) and self.name not in ("accuracy", "micro_f1", "dialogue_accuracy")


class _BuiltIn(Metric):
    """It reads only the margins of a table, and is the mean over heads unless it is `micro_f1`."""

    built_in = True


class Standing:
    """Every head's table, while alternatives are tried for one head at a time."""

    def __init__(self, metric: Metric, truth: Truth, predicted: Labels) -> None:
        self._metric, self.tables = metric, truth.confusions(predicted, margins=metric.built_in)
        self._total = np.sum(self.tables, 0) if metric.built_in and _multilabel(self.tables) else None

    def gains(self, head: int, alternatives: Confusion) -> Scores:
        """What each of one head's alternative tables gains, on the scale of that head's own score."""
        metric = self._metric
        assert metric.of_confusions
        if self._total is not None:
            # The other labels count only by their sum, or add a constant.
            tables = [alternatives, Confusion(*(self._total - self.tables[head]))]
        elif metric.built_in and metric.name != "micro_f1":
            tables = [alternatives]
        else:
            tables = [*self.tables[:head], alternatives, *self.tables[head + 1 :]]
        gains = metric.sign * len(tables) * metric.of_confusions(tables)
        return np.where(np.isnan(gains), -1e300, gains)

    def settle(self, head: int, table: Confusion) -> None:
        if self._total is not None:
            self._total += np.subtract(table, self.tables[head])
        self.tables[head] = table


def _ratio(top: Any, bottom: Any) -> Scores:
    return np.asarray(top / np.where(bottom > 0, bottom, 1))


def _over_heads(confusions: Sequence[Confusion], scores: Sequence[Scores]) -> Scores:
    annotated = [np.einsum("...ij->...", confusion.counts) > 0 for confusion in confusions]
    return _ratio(sum(scores), sum(annotated))


def _tallies(counts: Scores) -> tuple[Scores, Scores, Scores]:
    """For each class: rows rightly given it, rows that have it, and rows given it."""
    if counts.shape[-2] < counts.shape[-1]:
        return counts[..., 0, :], counts[..., 1, :], counts[..., 2, :]
    # einsum sums short axes several times as fast as `sum` does.
    return np.einsum("...ii->...i", counts), np.einsum("...ij->...i", counts), np.einsum("...ij->...j", counts)


def class_scores(counts: Scores, recall_weight: float) -> Scores:
    """Each class's F-score: precision at weight 0, F1 at 0.5, recall at 1."""
    right, true, given = _tallies(counts)
    return _ratio(right, recall_weight * true + (1 - recall_weight) * given)


def _f_score(confusions: Sequence[Confusion], recall_weight: float, *, positive_only: bool = True) -> Scores:
    scores = []
    for counts, _ in confusions:
        by_class = class_scores(counts, recall_weight)
        if positive_only and counts.shape[-1] == 2:
            scores.append(by_class[..., 1])
        else:
            scores.append(_ratio(by_class.sum(-1), (np.add(*_tallies(counts)[1:]) > 0).sum(-1)))
    return _over_heads(confusions, scores)


def _share_right(table: Scores) -> Scores:
    right, true, _ = _tallies(table)
    return _ratio(right.sum(-1), true.sum(-1))


def _accuracy(confusions: Sequence[Confusion]) -> Scores:
    return _over_heads(confusions, [_share_right(confusion.counts) for confusion in confusions])


def _dialogue_accuracy(confusions: Sequence[Confusion]) -> Scores:
    return _over_heads(confusions, [_share_right(confusion.by_dialogue) for confusion in confusions])


def _multilabel(confusions: Sequence[Confusion]) -> bool:
    return len(confusions) > 1 and all(confusion.counts.shape[-1] == 2 for confusion in confusions)


def _macro_f1(confusions: Sequence[Confusion]) -> Scores:
    return _f_score(confusions, 0.5, positive_only=_multilabel(confusions))


def _micro_f1(confusions: Sequence[Confusion]) -> Scores:
    first = int(_multilabel(confusions))
    tallies = [[tally[..., first:].sum(-1) for tally in _tallies(counts)] for counts, _ in confusions]
    right, true, given = (sum(column) for column in zip(*tallies, strict=True))
    return _ratio(2 * right, true + given)


def _ccl(confusions: Sequence[Confusion]) -> Scores:
    return _f_score(confusions, 0.5) + _dialogue_accuracy(confusions)


def _auc(labels: Rows, proba: Probabilities) -> float:
    areas = []
    for label in [1] if proba.shape[1] == 2 else range(proba.shape[1]):
        positive = labels == label
        if 0 < (positives := int(positive.sum())) < len(labels):
            negatives = np.sort(proba[~positive, label])
            below = sum(np.searchsorted(negatives, proba[positive, label], side).sum() for side in _SIDES)
            areas.append(below / (2 * positives * len(negatives)))
    return float(np.mean(areas)) if areas else 0.5


def _log_loss(labels: Rows, proba: Probabilities) -> float:
    return float(-np.log(np.maximum(proba[np.arange(len(labels)), labels], 1e-7), dtype=np.float64).mean())


_SIDES: tuple[Any, ...] = ("left", "right")
BUILT_IN: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        _BuiltIn("accuracy", _accuracy),
        _BuiltIn("precision", partial(_f_score, recall_weight=0)),
        _BuiltIn("recall", partial(_f_score, recall_weight=1)),
        _BuiltIn("f1", partial(_f_score, recall_weight=0.5)),
        _BuiltIn("macro_f1", _macro_f1),
        _BuiltIn("micro_f1", _micro_f1),
        _BuiltIn("auc", of_probabilities=_auc),
        _BuiltIn("log_loss", of_probabilities=_log_loss, higher_is_better=False),
        _BuiltIn("dialogue_accuracy", _dialogue_accuracy, needs_dialogues=True),
        _BuiltIn("ccl", _ccl, needs_dialogues=True),
    )
}


def find_metric(name: str, known: Mapping[str, Metric] = BUILT_IN) -> Metric:
    """A metric by name; `f2`, `f0.5` and the like are F-beta."""
    name = name.strip().lower().replace("-", "_")
    if name in known:
        return known[name]
    if match := re.fullmatch(r"f(\d{1,3}(?:\.\d+)?)", name):
        squared = float(match[1]) ** 2
        return _BuiltIn(name, partial(_f_score, recall_weight=squared / (1 + squared)))
    raise AtcError(f'there is no metric "{name}".\n{suggest(name, [*known, "f2", "f0.5"], "Metrics")}')


def default_metric(heads: Heads, labels: Labels) -> str:
    return "macro_f1" if len(heads) > 1 or heads.prior(labels).max() > 0.8 else "accuracy"

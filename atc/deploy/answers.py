"""Predictions as plain values, with each label in its own type."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from atc.data.heads import Head, Heads
from atc.deploy.predictor import Prediction
from atc.deploy.tables import class_columns


def _value(head: Head, name: str) -> Any:
    return name if head.kind == "text" or not name else json.loads(name.lower())


class Answers:
    """Each method gives one answer a row. With several label columns, that is a dict by column."""

    def __init__(self, heads: Heads) -> None:
        self._heads, self._places = heads, class_columns(heads)
        self._values = [[_value(head, name) for name in head.classes] for head in heads]
        self._classes = [[_value(heads[own[0]], name) for name in self._places[c]] for c, own in heads.columns.items()]

    def _by_row(self, columns: Iterable[list[Any]]) -> list[Any]:
        if len(self._places) == 1:
            return next(iter(columns))
        return [dict(zip(self._places, row, strict=True)) for row in zip(*columns, strict=True)]

    @property
    def classes(self) -> Any:
        return self._by_row([list(classes)] for classes in self._classes)[0]

    def labels(self, prediction: Prediction, cutoffs: Sequence[float] | None = None) -> list[Any]:
        """A joined column gives a list. Below its column's cutoff, a label is None."""
        heads, columns = self._heads, []
        for own in heads.columns.values():
            values, rows = [self._values[n] for n in own], prediction.predicted[:, own].tolist()
            if heads[own[0]].column:
                columns.append([[names[1] for names, given in zip(values, row, strict=True) if given] for row in rows])
            else:
                columns.append([values[0][row[0]] for row in rows])
        if cutoffs:
            sure = heads.confidence(prediction.proba, prediction.predicted) >= cutoffs
            for row, column in zip(*(~sure).nonzero(), strict=True):
                columns[column][row] = None
        return self._by_row(columns)

    def confidences(self, prediction: Prediction) -> list[Any]:
        return self._by_row(self._heads.confidence(prediction.proba, prediction.predicted).T.tolist())

    def probabilities(self, prediction: Prediction) -> list[Any]:
        return self._by_row(
            [dict(zip(classes, row, strict=True)) for row in prediction.proba[:, [*places.values()]].tolist()]
            for classes, places in zip(self._classes, self._places.values(), strict=True)
        )

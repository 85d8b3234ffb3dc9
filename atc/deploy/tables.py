"""A table with its predictions beside it."""

from collections.abc import Sequence

import numpy as np

from atc.data.dataset import Dataset
from atc.data.heads import Heads
from atc.data.labels import label_cells, submission
from atc.data.output import Output
from atc.deploy.predictor import Prediction, Predictor


def class_columns(heads: Heads) -> dict[str, dict[str, int]]:
    """For each label column, the place of each class's probability. Of a joined label, only its presence has one."""
    blocks = heads.blocks
    return {
        column: {name: blocks[h].start + n for h in own for n, name in enumerate(heads[h].classes) if name}
        for column, own in heads.columns.items()
    }


def with_predictions(
    predictor: Predictor, dataset: Dataset, prediction: Prediction, *, proba: bool, cutoffs: Sequence[float] | None
) -> Output:
    """The table's own columns, then each label column's prediction and its probability."""
    heads, table, roles = predictor.heads, dataset.table, predictor.manifest.columns
    found = prediction[dataset.table_order]
    cells, numbers = label_cells(heads, found.predicted), heads.confidence(found.proba, found.predicted)
    answers = np.where(numbers >= np.array(cutoffs or 0), np.array(list(cells.values()), object).T, "")
    added = [f"predicted_{column}" for column in cells]
    added += [f"confidence_{column}" for column in cells] if len(cells) > 1 else ["confidence"]
    if proba:
        places = {f"proba_{c}_{name}": n for c, classes in class_columns(heads).items() for name, n in classes.items()}
        added, numbers = [*added, *places], np.hstack([numbers, found.proba[:, list(places.values())]])
    # A table that already has such a column keeps it.
    while set(added) & set(table.columns):
        added = [f"{name}_new" for name in added]
    pattern = " ".join(["%.6f"] * numbers.shape[1])
    rows = (
        own + names + (pattern % (*values,)).split()
        for own, names, values in zip(table.rows, answers.tolist(), numbers.tolist(), strict=True)
    )
    exact = {table.position(name) for name in (roles.id, *roles.label) if name and name in table}
    return Output([*table.columns, *added], rows, exact | {len(table.columns) + n for n in range(len(cells))})


def as_submission(predictor: Predictor, dataset: Dataset, prediction: Prediction, before: int) -> Output:
    """Without an id column, a row's id is its position from 0, and `before` rows stand in front of these."""
    column, order = predictor.manifest.columns.id, dataset.table_order
    ids = map(str.strip, dataset.table[column]) if column else map(str, range(before, before + len(order)))
    return submission(column, list(ids), predictor.heads, prediction.predicted[order])

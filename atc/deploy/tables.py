"""A table with its predictions beside it."""

import numpy as np

from atc.data.dataset import Dataset
from atc.data.heads import Heads
from atc.data.output import class_names, proba_columns, to_csv
from atc.deploy.predictor import Prediction


def with_predictions(dataset: Dataset, heads: Heads, prediction: Prediction, *, proba: bool) -> str:
    """The table's own columns, then each head's predicted class and that class's probability."""
    predicted, probabilities = (prediction.predicted[dataset.table_order], prediction.proba[dataset.table_order])
    confidence = np.take_along_axis(probabilities, predicted + [block.start for block in heads.blocks], 1)
    added = [f"predicted_{head.name}" for head in heads]
    added += [f"confidence_{head.name}" for head in heads] if len(heads) > 1 else ["confidence"]
    numbers = np.hstack([confidence, probabilities]) if proba else confidence
    added += proba_columns(heads) if proba else []
    # A table that already has such a column keeps it.
    while set(added) & set(dataset.table.columns):
        added = [f"{name}_new" for name in added]
    rows = (
        [*cells, *names, *(f"{value:.6f}" for value in values)]
        for cells, names, values in zip(
            dataset.table.rows, class_names(heads, predicted), numbers.tolist(), strict=True
        )
    )
    return to_csv([[*dataset.table.columns, *added], *rows])

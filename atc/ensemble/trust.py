"""How far confidence can be trusted: calibration, and answering only where a precision is reached."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.metrics import Truth

PRECISIONS = (80, 90, 95, 98, 99)
NEVER = 2.0
_FEWEST_ANSWERS = 20
_BINS = 10


class Abstention(BaseModel):
    """`cutoffs` has the least confidence to answer at, for each label column. The two shares are cross-fitted."""

    percent: int
    cutoffs: list[float]
    answered: float
    right: float | None


class Trust(BaseModel):
    """`calibration_error` is the mean gap between confidence and the share that is right, over tenths of the rows."""

    calibration_error: float
    abstention: list[Abstention]


def _cutoffs(confidence: NDArray[np.float32], right: NDArray[np.bool_]) -> list[float]:
    """For each precision, the lowest confidence at which the rows at or above it reach that. Both are sorted."""
    answers = np.arange(1, len(right) + 1)
    # A cutoff cannot part rows of equal confidence.
    usable = (answers >= _FEWEST_ANSWERS) & (np.diff(confidence, append=-1) < 0)
    precision = 100 * right.cumsum() / answers
    return [float(confidence[usable & (precision >= percent)].min(initial=NEVER)) for percent in PRECISIONS]


def measure_trust(truth: Truth, proba: Probabilities, predicted: Labels, folds: Rows) -> Trust:
    cutoffs, gaps, cells, answered, hits = [], 0.0, 0, np.zeros(len(PRECISIONS)), np.zeros(len(PRECISIONS))
    for own, column in zip(truth.heads.columns.values(), truth.heads.confidence(proba, predicted).T, strict=True):
        rows = np.flatnonzero(truth.columns[own[0]] >= 0)
        rows = rows[np.argsort(-column[rows], kind="stable")]
        confidence, right = column[rows], (truth.labels[:, own] == predicted[:, own]).all(1)[rows]
        cutoffs.append(_cutoffs(confidence, right))
        gaps += sum(abs(tenth.sum()) for tenth in np.array_split(confidence - right, _BINS))
        cells += len(rows)
        for fold in np.unique(folds):
            held = folds[rows] == fold
            answers = confidence[held, None] >= np.array(_cutoffs(confidence[~held], right[~held]))
            answered += answers.sum(0)
            hits += answers[right[held]].sum(0)
    levels = [
        Abstention(percent=percent, cutoffs=list(least), answered=count / cells, right=good / count if count else None)
        for percent, least, count, good in zip(PRECISIONS, zip(*cutoffs, strict=True), answered, hits, strict=True)
    ]
    return Trust(calibration_error=gaps / cells, abstention=levels)

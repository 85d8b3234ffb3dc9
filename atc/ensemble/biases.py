"""Class biases: what to add to a head's log-probabilities so that its likeliest class suits the metric.

Rare classes are first lifted together, by a multiple of their log-rarity. Then each class's bias is searched alone, on
several resamples of the rows, and the results are averaged. Both steps pay a penalty for the size of what they add.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Probabilities
from atc.data.texts import Rows
from atc.ensemble.blend import floored_log
from atc.ensemble.metrics import Confusion, Scores, Truth

FEWEST_ROWS = 3
"""A class with fewer rows says nothing about where its threshold or bias should lie."""
RESAMPLES = 8
MOST_CLASSES_ALONE = 12
_MOST_ROWS = 10_000
_LIFTS = np.linspace(0, 1, 6)
_LIFT_PENALTY = 0.002
_STEPS = np.linspace(-1.2, 1.2, 13)
_STEP_PENALTY = 0.03

Gain = Callable[[Confusion], Scores]


def pick_biases(gain: Gain, truth: Truth, proba: Probabilities, head: int, *, alone: bool) -> Scores:
    """`gain` scores tables of this head. Without `alone`, the second step is left out."""
    size, rows = truth.heads[head].size, np.flatnonzero(truth.columns[head] >= 0)
    true, logs = truth.columns[head, rows], floored_log(proba[rows, truth.heads.blocks[head]])
    counts = np.bincount(true, minlength=size)
    movable = counts >= FEWEST_ROWS
    lifts = np.outer(_LIFTS, np.log(counts.max(initial=1) / counts.clip(1)) * movable).astype(np.float32)
    cells = [(number * size + true) * size + (logs + lift).argmax(1) for number, lift in enumerate(lifts)]
    tables = truth.tables(head, np.tile(rows, len(lifts)), np.concatenate(cells), (len(lifts), size, size))
    start = lifts[(gain(tables) - _LIFT_PENALTY * (lifts**2).mean(1)).argmax()].astype(np.float64)
    if not alone or size > MOST_CLASSES_ALONE or not movable.any():
        return np.asarray(start)
    drawn = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, min(len(rows), _MOST_ROWS)))
    return np.asarray(start + _searched(gain, truth, head, rows[drawn], (logs + start)[drawn], movable).mean(0))


def _searched(gain: Gain, truth: Truth, head: int, rows: Rows, logs: Scores, movable: NDArray[np.bool_]) -> Scores:
    """`[resamples, classes]` steps, by coordinate ascent on `rows[resamples, drawn]`."""
    size, true = len(movable), truth.columns[head, rows]
    steps, resample = np.zeros((RESAMPLES, size)), np.arange(RESAMPLES)[:, None]
    for label in np.tile(np.flatnonzero(movable), 2):
        others = logs + steps[:, None]
        others[..., label] = -np.inf
        rival = others.argmax(2)
        # A row goes over to this class at the first step that exceeds its rival's lead.
        lead = np.take_along_axis(others, rival[..., None], 2)[..., 0] - logs[..., label]
        cells = ((resample * (len(_STEPS) + 1) + np.searchsorted(_STEPS, lead, "right")) * size + true) * size + rival
        tables = []
        for binned in truth.tables(head, rows.ravel(), cells.ravel(), (RESAMPLES, len(_STEPS) + 1, size, size)):
            moved = binned.cumsum(1)
            tables.append(moved[:, -1:] - moved[:, :-1])
            tables[-1][..., label] = moved[:, :-1].sum(3)
        steps[:, label] = _STEPS[(gain(Confusion(*tables)) - _STEP_PENALTY * _STEPS**2 / size).argmax(1)]
    return steps

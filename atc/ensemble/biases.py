"""Class biases: what to add to a head's log-probabilities so that its likeliest class suits the metric.

Rare classes are first lifted together, by a multiple of their log-rarity. Then each class's bias is searched alone, on
several resamples of the rows, and the results are averaged. Both steps pay a penalty for the size of what they add.
"""

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Probabilities
from atc.data.texts import Rows
from atc.ensemble.blend import Members, floored_log
from atc.ensemble.metrics import FEW_CLASSES, Confusion, Gain, Scores, Truth

FEWEST_ROWS = 3
"""A class with fewer rows says nothing about where its threshold or bias should lie."""
RESAMPLES = 8
_MOST_ROWS = 10_000
_CACHED_CELLS = 100_000
_LIFTS = np.linspace(0, 1, 6)
_LIFT_PENALTY = 0.002
_STEP = 0.2
_STEPS = _STEP * np.arange(-6, 7)
_STEP_PENALTY = 0.03


def pick_biases(gain: Gain, truth: Truth, proba: Probabilities, head: int, *, alone: bool, margins: bool) -> Scores:
    """`gain` scores tables of this head, or their `margins`. Without `alone`, the second step is left out."""
    size, rows = truth.heads[head].size, truth.annotated[head]
    own, counts = proba[:, truth.heads.blocks[head]], np.bincount(truth.columns[head, rows], minlength=size)
    movable = counts >= FEWEST_ROWS
    lifts = np.outer(_LIFTS, np.log(counts.max(initial=1) / counts.clip(1)) * movable).astype(np.float32)
    by_lift = (np.broadcast_to(given[:, None], truth.labels.shape) for given in _winners(own, np.exp(lifts)))
    tables = Confusion(*np.stack([truth.confusion(head, given, margins=margins) for given in by_lift], 1))
    start = lifts[(gain(tables) - _LIFT_PENALTY * (lifts**2).mean(1)).argmax()]
    if not alone or size > FEW_CLASSES or not movable.any():
        return np.asarray(start, np.float64)
    drawn = rows[np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, min(len(rows), _MOST_ROWS)))]
    # Classes lie along the first axis from here, so that NumPy compares whole rows of memory at a time.
    steps = _searched(gain, truth, head, drawn, floored_log(own.T.take(drawn, 1)) + start[:, None, None], movable)
    return np.asarray(start + steps.mean(1), np.float64)


def _winners(proba: Probabilities, factors: Members) -> Rows:
    """`[lifts, rows]` likeliest classes. One that wins under the least lift and the greatest wins under all between."""
    winners = np.tile(proba.argmax(1), (len(factors), 1))
    step = max(1, _CACHED_CELLS // proba.shape[1])
    for start in range(0, len(proba), step):
        some, theirs = proba[start : start + step], winners[:, start : start + step]
        moved = np.flatnonzero((some * factors[-1]).argmax(1) != theirs[0])
        theirs[1:, moved] = (some[moved] * factors[1:, None]).argmax(2)
    return winners


def _likeliest(logs: Members) -> tuple[Rows, Members]:
    """`argmax(0)` and `max(0)`, faster."""
    top, last = logs.max(0), len(logs) - 1
    ranks = np.arange(last, -1, -1, dtype=np.min_scalar_type(last)).reshape(-1, *[1] * top.ndim)
    return last - ((logs == top) * ranks).max(0), top


def _searched(gain: Gain, truth: Truth, head: int, rows: Rows, logs: Members, movable: NDArray[np.bool_]) -> Members:
    """`[classes, resamples]` steps, by coordinate ascent on `rows[resamples, drawn]`."""
    size, bins = len(movable), len(_STEPS) + 1
    first_cells = ((np.arange(RESAMPLES)[:, None] * bins * size + truth.columns[head, rows]) * size).astype(np.int32)
    steps, shifted = np.zeros((size, RESAMPLES), np.float32), logs.copy()
    for label in np.tile(np.flatnonzero(movable), 2):
        shifted[label] = -np.inf
        rival, top = _likeliest(shifted)
        # A row goes over to this class at the first step that exceeds its rival's lead.
        first_step = ((top - logs[label]) / _STEP + bins // 2).clip(0, bins - 1).astype(np.int32)
        cells = first_cells + first_step * size**2 + rival
        tables = []
        for binned in truth.tables(head, rows.ravel(), cells.ravel(), (RESAMPLES, bins, size, size)):
            moved = binned.cumsum(1)
            tables.append(moved[:, -1:] - moved[:, :-1])
            tables[-1][..., label] = moved[:, :-1] @ np.ones(size)
        steps[label] = _STEPS[(gain(Confusion(*tables)) - _STEP_PENALTY * _STEPS**2 / size).argmax(1)]
        shifted[label] = logs[label] + steps[label, :, None]
    return steps

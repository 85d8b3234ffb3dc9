"""Resample whole groups. Every model gets the same resamples, so differences are paired."""

import math
from functools import lru_cache

import numpy as np

from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.metrics import Confusion, Metric, Scores, Truth

RESAMPLES = 1000
FEWER_RESAMPLES = 200
# More groups are pooled at random into this many, which leaves the variance as it is.
MAX_UNITS = 1000
MAX_CELLS = 4_000_000


@lru_cache(2)
def _draws(units: int) -> Scores:
    """`[resamples, units]`: how often each is drawn."""
    drawn = np.random.default_rng(0).integers(units, size=(RESAMPLES, units))
    return np.array([np.bincount(resample, minlength=units) for resample in drawn], np.float64)


def resampled_scores(metric: Metric, truth: Truth, groups: Rows, proba: Probabilities, predicted: Labels) -> Scores:
    groups = np.unique(groups, return_inverse=True)[1]
    count = min(int(groups.max()) + 1, MAX_UNITS)
    units = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % count
    if metric.of_confusions:
        return _by_tables(metric, truth, units, _draws(count), predicted)
    draws = _draws(count)[:FEWER_RESAMPLES].astype(np.int64)
    resamples = (np.repeat(np.arange(len(units)), draw[units]) for draw in draws)
    return np.array([metric.score(truth[rows], proba.take(rows, 0), predicted[rows]) for rows in resamples])


def _by_tables(metric: Metric, truth: Truth, units: Rows, draws: Scores, predicted: Labels) -> Scores:
    """A resample's confusion table is a weighted sum of its units' tables."""
    from scipy import sparse

    assert metric.of_confusions
    by_unit = []
    for head in range(len(truth.columns)):
        rows, cells, shape = truth.cells(head, predicted, margins=metric.built_in)
        weights = [np.ones(len(rows)), *([] if truth.weights is None else [truth.weights[head, rows]])]
        size = math.prod(shape), draws.shape[1]
        by_unit.append((shape, [sparse.csr_array((w, (cells, units[rows])), size) for w in weights]))
    at_once = max(1, MAX_CELLS // sum(math.prod(shape) for shape, _ in by_unit))
    draws, scores = draws if at_once >= RESAMPLES else draws[:FEWER_RESAMPLES], []
    for start in range(0, len(draws), at_once):
        some = np.ascontiguousarray(draws[start : start + at_once].T)
        tables = ([(table @ some).T.reshape(-1, *shape) for table in own] for shape, own in by_unit)
        scores.append(metric.of_confusions([Confusion(own[0], own[-1]) for own in tables]))
    return np.concatenate(scores)


def interval(scores: Scores) -> tuple[float, float]:
    """The central 95% of resampled scores."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)

"""Resample whole groups. Every model gets the same resamples, so differences are paired."""

import numpy as np

from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.metrics import Confusion, Metric, Scores, Truth

RESAMPLES = 1000
# More groups are pooled at random into this many, which leaves the variance as it is.
MAX_UNITS = 1000
MAX_CELLS = 4_000_000


def resampled_scores(metric: Metric, truth: Truth, groups: Rows, proba: Probabilities, predicted: Labels) -> Scores:
    cells = sum(max(head.size, own.max() + 1) ** 2 for head, own in zip(truth.heads, truth.columns, strict=False))
    by_tables = metric.of_confusions is not None and cells * MAX_UNITS <= MAX_CELLS
    random = np.random.default_rng(0)
    groups = np.unique(groups, return_inverse=True)[1]
    count = min(int(groups.max()) + 1, MAX_UNITS)
    units = random.permutation(groups.max() + 1)[groups] % count
    draws = random.multinomial(count, np.full(count, 1 / count), RESAMPLES if by_tables else RESAMPLES // 5)
    if by_tables and metric.of_confusions:
        tables = (truth.confusion(head, predicted, units, count) for head in range(len(truth.columns)))
        weights = draws.astype(np.float64)
        return metric.of_confusions([Confusion(*(np.tensordot(weights, t, 1) for t in pair)) for pair in tables])
    scores = []
    for draw in draws:
        rows = np.repeat(np.arange(len(units)), draw[units])
        # A dialogue drawn twice is two dialogues.
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        resample = Truth(truth.heads, truth.labels[rows], truth.dialogue[rows] * draw.max() + copy)
        scores.append(metric.score(resample, proba[rows], predicted[rows]))
    return np.array(scores)


def interval(scores: Scores) -> tuple[float, float]:
    """The central 95% of resampled scores."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)

"""Turn probabilities into decisions: a threshold for each two-class head, else the likeliest class."""

from collections.abc import Sequence

import numpy as np

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.metrics import Confusion, Metric, Scores, Truth

MAX_CANDIDATES = 400


def decide(heads: Heads, proba: Probabilities, thresholds: Sequence[float]) -> Labels:
    columns = [
        proba[:, block.start + 1].astype(np.float64) > threshold if head.size == 2 else proba[:, block].argmax(1)
        for head, block, threshold in zip(heads, heads.blocks, thresholds, strict=True)
    ]
    return np.stack(columns, 1).astype(np.int64)


def threshold_curve(
    metric: Metric, truth: Truth, proba: Probabilities, head: int, confusions: Sequence[Confusion]
) -> tuple[Scores, Scores, Confusion]:
    """Candidate thresholds of one head, their scores and their tables; other heads keep `confusions`."""
    assert metric.of_confusions
    positive = proba[:, truth.heads.blocks[head].start + 1].astype(np.float64)
    levels = np.unique(np.concatenate([[0.0, 1.0], positive]))
    cuts = (levels[:-1] + levels[1:]) / 2
    if len(cuts) > MAX_CANDIDATES:
        # Even steps of rank resolve where rows are dense, even steps of value where they are rare.
        steps = np.linspace(0, 1, MAX_CANDIDATES // 2)
        ranks = np.concatenate([steps * (len(cuts) - 1), np.searchsorted(cuts[:-1], steps)])
        cuts = cuts[np.unique(ranks.astype(np.int64))]
    bins = np.searchsorted(cuts, positive)
    tables = []
    for binned in truth.confusion(head, np.zeros_like(truth.labels), bins, len(cuts) + 1):
        below = binned[..., 0].cumsum(0)
        tables.append(np.stack([below[:-1], below[-1] - below[:-1]], -1))
    curve = Confusion(*tables)
    return cuts, metric.of_confusions([*confusions[:head], curve, *confusions[head + 1 :]]), curve


def pick_thresholds(metric: Metric, truth: Truth, proba: Probabilities) -> list[float]:
    """The thresholds that score best, head by head. Among equals, the one nearest one half."""
    thresholds = [0.5] * len(truth.heads)
    binary = [index for index, head in enumerate(truth.heads) if head.size == 2]
    if metric.of_confusions is None or not binary:
        return thresholds
    confusions = truth.confusions(decide(truth.heads, proba, thresholds))
    for head in binary:
        cuts, scores, curve = threshold_curve(metric, truth, proba, head, confusions)
        gains = np.nan_to_num(metric.sign * scores, nan=-1e300)
        best = np.flatnonzero(gains >= gains.max() - 1e-12)
        chosen = best[np.abs(cuts[best] - 0.5).argmin()]
        thresholds[head] = float(cuts[chosen])
        confusions[head] = Confusion(curve.counts[chosen], curve.by_dialogue[chosen])
    return thresholds


def best_score(metric: Metric, truth: Truth, proba: Probabilities) -> float:
    """The score at the thresholds that suit these very rows: for comparing, not for reporting."""
    return metric.score(truth, proba, decide(truth.heads, proba, pick_thresholds(metric, truth, proba)))


def cross_fitted_decisions(metric: Metric, truth: Truth, proba: Probabilities, folds: Rows) -> Labels:
    """Decide each fold with thresholds picked on the other folds."""
    predicted = np.empty_like(truth.labels)
    for fold in np.unique(folds):
        held = folds == fold
        predicted[held] = decide(truth.heads, proba[held], pick_thresholds(metric, truth[~held], proba[~held]))
    return predicted

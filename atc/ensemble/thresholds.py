"""The threshold of a head of two classes."""

from collections.abc import Sequence

import numpy as np

from atc.data.heads import Probabilities
from atc.ensemble.metrics import Confusion, Metric, Scores, Truth

MAX_CANDIDATES = 400


def threshold_curve(truth: Truth, proba: Probabilities, head: int) -> tuple[Scores, Confusion]:
    """Candidate thresholds of one head, and the tables at each."""
    rows = np.flatnonzero(truth.columns[head] >= 0)
    positive = proba[:, truth.heads.blocks[head].start + 1][rows]
    order = np.argsort(positive)
    rows, positive = rows[order], positive[order].astype(np.float64)
    levels = np.concatenate([[0.0], positive, [1.0]])
    cuts = ((levels[:-1] + levels[1:]) / 2)[levels[:-1] < levels[1:]]
    if len(cuts) > MAX_CANDIDATES:
        # Even steps of rank resolve where rows are dense, even steps of value where they are rare.
        steps = np.linspace(0, 1, MAX_CANDIDATES // 2)
        ranks = np.concatenate([steps * (len(cuts) - 1), np.searchsorted(cuts[:-1], steps)])
        cuts = cuts[np.unique(ranks.astype(np.int64))]
    sizes = np.diff(np.searchsorted(positive, cuts, "right"), prepend=0, append=len(rows))
    cells = np.repeat(np.arange(0, 2 * len(sizes), 2), sizes) + truth.columns[head, rows]
    below = (binned.cumsum(0) for binned in truth.tables(head, rows, cells, (len(sizes), 2)))
    return cuts, Confusion(*(np.stack([total[:-1], total[-1] - total[:-1]], -1) for total in below))


def pick_threshold(
    metric: Metric, truth: Truth, proba: Probabilities, head: int, confusions: Sequence[Confusion]
) -> tuple[float, Confusion]:
    """The threshold that scores best, and its tables. Among equals, the one nearest one half."""
    cuts, curve = threshold_curve(truth, proba, head)
    gains = metric.of_one_head(confusions, head, curve)
    best = np.flatnonzero(gains >= gains.max() - 1e-12)
    chosen = best[np.abs(cuts[best] - 0.5).argmin()]
    return float(cuts[chosen]), Confusion(curve.counts[chosen], curve.by_dialogue[chosen])

"""The threshold of a head of two classes."""

import numpy as np

from atc.data.heads import Probabilities
from atc.ensemble.metrics import Confusion, Gain, Scores, Truth

BINS = 400
_FLOOR = np.float32(1e-7)
# In units of a kernel density estimate's usual bandwidth. Wider suits normal scores better, and skewed ones worse.
_SMOOTHING = 0.6
_LOW_PRECISION = 0.25
_FEW_ROWS, _MOST_YESES_A_ROW = 30, 5
# The G statistic at the 1% level; a laxer one would often be met by the best of many thresholds.
_SIGNIFICANT = 6.63


def threshold_curve(truth: Truth, proba: Probabilities, head: int) -> tuple[Scores, Confusion]:
    """Candidate thresholds of one head, at even steps of log-odds, and the tables at each."""
    rows = truth.annotated[head]
    positive = proba[:, truth.heads.blocks[head].start + 1][rows]
    clipped = positive.clip(_FLOOR, 1 - _FLOOR)
    odds = np.log(clipped / (1 - clipped))
    low, high = (float(odds.min()), float(odds.max())) if len(rows) else (0.0, 0.0)
    step = max(high - low, 1e-3) / (BINS - 1)
    cuts = 1 / (1 + np.exp(-low - step * (np.arange(BINS + 1) - 0.5)))
    # The outermost two say yes to every row, and to none.
    cuts[0], cuts[-1] = cuts[0] / 2, (1 + max(cuts[-1], positive.max(initial=0))) / 2
    cells = 2 * ((odds - low) / step + 1.5).astype(np.int64) + truth.columns[head][rows]
    below = (binned.cumsum(0) for binned in truth.tables(head, rows, cells, (BINS + 1, 2)))
    return cuts, Confusion(*(np.stack([total, total[-1] - total], -1) for total in below))


def pick_threshold(
    gain: Gain, truth: Truth, proba: Probabilities, head: int, at_half: Confusion
) -> tuple[float, Confusion]:
    """The threshold where the smoothed curve is highest, and its tables. Among equals, the one nearest one half.

    The raw curve's peak follows a few rows, and does worse on new ones. Both classes must occur. One half stays, with
    its table `at_half`, if the best threshold only guesses.
    """
    cuts, curve = threshold_curve(truth, proba, head)
    gains = _smoothed(gain(curve), _bandwidth(np.diff(curve.counts[..., 0], axis=0)))
    best = np.flatnonzero(gains >= gains.max() - 1e-9)
    chosen = best[np.abs(cuts[best] - 0.5).argmin()]
    if cuts[chosen] < 0.5 and _guesses(curve.counts[chosen]):
        return 0.5, at_half
    return float(cuts[chosen]), Confusion(curve.counts[chosen], curve.by_dialogue[chosen])


def _guesses(counts: Scores) -> bool:
    """Whether a table's yeses are nearly all wrong, and either flood a small class or are no better than chance.

    An F-score rewards such guessing: for a label that the model cannot find, it is highest when every row gets it.
    """
    if counts[1, 1] >= _LOW_PRECISION * counts[:, 1].sum():
        return False
    if counts[1].sum() < _FEW_ROWS and counts[:, 1].sum() > _MOST_YESES_A_ROW * counts[1].sum():
        return True
    chance, seen = np.outer(counts.sum(1), counts.sum(0)) / counts.sum(), counts > 0
    return bool(counts[1, 1] <= chance[1, 1] or 2 * counts[seen] @ np.log(counts[seen] / chance[seen]) < _SIGNIFICANT)


def _bandwidth(counts: Scores) -> float:
    """In bins, from `counts[bin, class]`: it follows the spread within a class, and narrows as the rarer one grows."""
    bins, sizes = np.arange(len(counts)), counts.sum(0)
    variance = (counts * (bins[:, None] - bins @ counts / sizes) ** 2).sum() / sizes.sum()
    return float(_SMOOTHING * variance**0.5 * sizes.min() ** -0.2)


def _smoothed(values: Scores, bandwidth: float) -> Scores:
    reach = int(3 * bandwidth)
    kernel = np.exp(-0.5 * np.linspace(-3, 3, 2 * reach + 1) ** 2)
    padded = values.take(np.arange(-reach, len(values) + reach), mode="clip")
    return np.asarray(np.convolve(padded, kernel / kernel.sum(), "valid"))

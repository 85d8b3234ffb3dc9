"""Naive-Bayes statistics of a design."""

import numpy as np

import atc
from atc_plugins.heads.design import Matrix

# About one occurrence, in a row of unit length.
_OCCURRENCE = 0.1
_LEAST_RATIO = 0.3


def indicators(heads: atc.Heads, labels: atc.Labels) -> Matrix:
    """`[rows, all classes]`, 1 where a row has the class."""
    return np.hstack(
        [column[:, None] == np.arange(head.size) for head, column in zip(heads, labels.T, strict=True)],
        dtype=np.float32,
    )


def log_ratios(counts: Matrix, everywhere: Matrix, smoothing: float) -> Matrix:
    """The log of each column's count in each class over what the class would have if the column were neutral.

    Both get the same addition, so that a column that a small class has not met yet hardly speaks against it.
    """
    expected = everywhere * (counts.sum(0) / everywhere.sum(0).clip(1e-9))
    added = np.float32(smoothing * _OCCURRENCE)
    return np.asarray(np.log((counts + added) / (expected + added)))


def squared_scales(own: Matrix, every: Matrix) -> Matrix:
    """The square of each column's log-count ratio between a class and the rest, kept clear of zero."""
    return np.asarray(_LEAST_RATIO**2 + (log_ratios(own, every, 1) - log_ratios(every - own, every, 1)) ** 2, own.dtype)

"""Pseudo naive-Bayes features: a word's shares of the classes. They read labels, so each fold makes its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc

_PRIOR_ROWS = 5


def presence(sequences: Any, rows: atc.Rows) -> Any:
    """`[rows, vocabulary]`, 1 where the row has the word."""
    cells = (np.ones(len(sequences["ids"]), np.float32), np.array(sequences["ids"]), np.array(sequences["starts"]))
    matrix = sparse.csr_array(cells, shape=(len(sequences["starts"]) - 1, sequences["size"]))[rows]
    matrix.sum_duplicates()
    return matrix.sign()


def bayes_features(
    heads: atc.Heads, counts: NDArray[np.float32], prior: atc.Probabilities, own: NDArray[np.float32] | None
) -> NDArray[np.float32]:
    """From `counts[..., all classes]` of some words. A training row's `own` classes are taken out of them first."""
    counts = (counts if own is None else counts - own) + _PRIOR_ROWS * prior
    totals = np.add.reduceat(counts, [block.start for block in heads.blocks], -1)
    return np.asarray((counts / totals.repeat([head.size for head in heads], -1) - prior) / np.sqrt(prior))

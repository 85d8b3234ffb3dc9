"""Softmax regression on probabilities, by Adagrad with dropout of the features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc

_MOST_ROWS_A_STEP, _FEWEST_STEPS_AN_EPOCH = 256, 30
# Until a feature's squared gradients add up to this, it takes plain gradient steps, which keeps rare ones small.
_DAMPING = 10.0


def regress(
    design: Any, heads: atc.Heads, targets: atc.Probabilities, epochs: int, rate: float, dropout: float, seed: int
) -> NDArray[np.float32]:
    """`[columns, all classes]` weights for a sparse `design`. A step touches the columns of its own rows only."""
    random, (rows, columns) = np.random.default_rng(seed), design.shape
    starts, sizes = [block.start for block in heads.blocks], [head.size for head in heads]
    known = np.add.reduceat(targets, starts, 1).repeat(sizes, 1)
    # More classes need wider margins.
    rates = (rate * np.log2(sizes) ** 1.6).astype(np.float32)
    weights = np.zeros((columns, heads.width), np.float32)
    squares = np.full((columns, len(heads)), _DAMPING, np.float32)
    steps = min(rows, max(_FEWEST_STEPS_AN_EPOCH, rows // _MOST_ROWS_A_STEP))
    batches = (batch for _ in range(epochs) for batch in np.array_split(random.permutation(rows), steps))
    for step, batch in enumerate(batches):
        part, done = design[batch], step / (epochs * steps)
        part.data *= (random.random(part.nnz, np.float32) >= dropout) / np.float32(1 - dropout)
        residuals = heads.softmax(part @ weights) * known[batch] - targets[batch]
        present = np.zeros(columns, bool)
        present[part.indices] = True
        used, places = np.flatnonzero(present), present.cumsum(dtype=np.int32)[part.indices] - 1
        gradient = sparse.csc_array((part.data, places, part.indptr), (len(used), len(batch))) @ residuals
        squares[used] += np.add.reduceat(gradient * gradient, starts, 1)
        gradient *= (rates * min(1, 2 * (1 - done)) / np.sqrt(squares[used])).repeat(sizes, 1)
        weights[used] -= gradient
        atc.report_progress("training", done)
    return weights

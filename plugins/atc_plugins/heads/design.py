"""A design matrix with context blocks that is never built: a wide window costs no more than a narrow one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc
from atc_plugins.text.context import window_blocks
from atc_plugins.text.structure import turn_taking

Matrix = NDArray[np.float32]


def _squares(matrix: Any) -> Matrix:
    if not sparse.issparse(matrix):
        return np.asarray(np.square(matrix).sum(0), np.float32)
    # SciPy's own product would take four times the memory.
    squares = sparse.csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return np.asarray(squares.sum(0), np.float32)


def _narrow(matrix: Any) -> Any:
    """With 32-bit indices, which liblinear needs. One operand with wider ones has SciPy copy all the others."""
    return sparse.csr_array((matrix.data, *sparse.safely_cast_index_arrays(matrix, np.int32)), matrix.shape)


class Design:
    """Columns: each of a turn's features once a block, then turn-taking indicators, then a constant."""

    def __init__(self, texts: atc.Texts, features: Any, context: float, speakers: float) -> None:
        """`features` has a row for every turn of the corpus; `context` and `speakers` scale those columns."""
        seen, blocks = window_blocks(texts)
        self.turns = features if len(seen) == features.shape[0] else features[seen]
        self.blocks = [blocks[0], *(block * np.float32(context) for block in blocks[1:])]
        constant = sparse.csr_array(np.ones((len(texts), 1), np.float32))
        self.extra = sparse.hstack([turn_taking(texts) * speakers, constant], "csr", np.float32)
        self._split = self.turns.shape[1] * len(blocks)
        self.width = self._split + self.extra.shape[1]

    def __matmul__(self, weights: Matrix) -> Matrix:
        columns = weights.shape[1]
        by_turn = self.turns @ weights[: self._split].reshape(-1, len(self.blocks) * columns)
        scores: Matrix = self.extra @ weights[self._split :]
        for number, block in enumerate(self.blocks):
            scores += block @ by_turn[:, number * columns : (number + 1) * columns]
        return scores

    def transposed(self, residuals: Matrix) -> Matrix:
        """The transpose of the design times `residuals`."""
        by_turn = np.concatenate([block.T @ residuals for block in self.blocks], 1)
        product = (self.turns.T @ by_turn).reshape(-1, residuals.shape[1])
        return np.concatenate([product, self.extra.T @ residuals])

    def column_squares(self) -> Matrix:
        """About each column's sum of squares."""
        scales = [_squares(block).sum() / block.shape[1] for block in self.blocks]
        return np.concatenate([np.outer(_squares(self.turns), scales).ravel(), _squares(self.extra)])

    def sparse(self) -> Any:
        """The matrix itself, for sparse features."""
        matrix = sparse.hstack([_narrow(block) @ self.turns for block in self.blocks], "csr")
        if len(self.blocks) > 1:
            matrix = matrix[:, np.arange(self._split).reshape(len(self.blocks), -1).T.ravel()]
        matrix = _narrow(sparse.hstack([matrix, _narrow(self.extra)], "csr"))
        matrix.sort_indices()
        matrix.data = matrix.data.astype(np.float64)
        return matrix

    def dense(self, own_columns: int, context_columns: int) -> Matrix:
        """The matrix itself, for dense features; each block keeps its first columns only."""
        context = [block @ self.turns[:, :context_columns] for block in self.blocks[1:]]
        return np.concatenate([self.blocks[0] @ self.turns[:, :own_columns], *context, self.extra.toarray()], 1)

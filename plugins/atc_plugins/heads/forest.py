"""A fitted scikit-learn forest as a few flat arrays, which are small to save and need only NumPy to predict."""

from typing import Any

import numpy as np
from scipy import sparse

from atc_plugins.heads.design import Matrix

Forest = dict[str, Any]
_LEAF = -1
_WALKS_AT_ONCE = 1 << 16


def flattened(estimator: Any, classes: int) -> Forest:
    """Its trees are grown depth first, so a node's left child is the next node. A leaf's `link` is its row of
    `shares`, and any other node's is its right child.
    """
    trees = [tree.tree_ for tree in estimator.estimators_]
    counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    columns, exact, right = (
        np.concatenate([getattr(tree, name) for tree in trees]) for name in ("feature", "threshold", "children_right")
    )
    leaves, limits = right == _LEAF, exact.astype(np.float32)
    shares = (tree.value[tree.children_right == _LEAF, 0] for tree in trees)
    found = sparse.vstack([sparse.csr_array(np.ceil(255 * own).astype(np.uint8)) for own in shares])
    cells = found.data, estimator.classes_[found.indices].astype(np.int32), found.indptr
    return {
        "roots": roots,
        "columns": np.where(leaves, _LEAF, columns).astype(np.int16),
        # Rounded down, a limit parts float32 values exactly as it did.
        "limits": np.where(limits > exact, np.nextafter(limits, np.float32(-np.inf)), limits),
        "links": np.where(leaves, leaves.cumsum() - 1, right + np.repeat(roots, counts)).astype(np.int32),
        "shares": sparse.csr_array(cells, shape=(leaves.sum(), classes)),
    }


def _leaves(forest: Forest, rows: Matrix) -> Any:
    """`[rows * trees]`: all of them walk down together, and each drops out at its leaf."""
    nodes, values = np.tile(forest["roots"], len(rows)), rows.ravel()
    walks, reached = np.arange(len(nodes)), np.empty(len(nodes), np.int32)
    starts = walks // len(forest["roots"]) * rows.shape[1]
    while len(nodes):
        columns, links = forest["columns"][nodes], forest["links"][nodes]
        reached[walks] = links
        nodes = np.where(values[starts + columns] <= forest["limits"][nodes], nodes + 1, links)
        going = np.flatnonzero(columns != _LEAF)
        nodes, walks, starts = nodes[going], walks[going], starts[going]
    return reached


def forest_shares(forest: Forest, rows: Matrix) -> Matrix:
    """`[rows, classes]`: the mean over the trees of the classes' shares in a row's leaf."""
    trees, shares = len(forest["roots"]), forest["shares"]
    step = max(1, _WALKS_AT_ONCE // trees)
    leaves = np.concatenate([_leaves(forest, rows[start : start + step]) for start in range(0, len(rows), step)])
    cells = np.ones(len(leaves), np.float32), leaves, trees * np.arange(len(rows) + 1)
    sums = (sparse.csr_array(cells, shape=(len(rows), shares.shape[0])) @ shares).toarray()
    return np.asarray(sums / sums.sum(1, keepdims=True), np.float32)

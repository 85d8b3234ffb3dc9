"""Stratified, grouped folds, and the part that each plays in a fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Heads, Labels
from atc.data.texts import Rows

HELD_FOLDS = 5
SLICES = 100


def numbered(values: Sequence[object]) -> Rows:
    """Number distinct values in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def link(*groupings: Rows) -> Rows:
    """Number the sets of rows that any of the groupings ties together."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    size = len(groupings[0])
    firsts = [np.unique(groups, return_index=True)[1][groups] for groups in groupings]
    rows = np.tile(np.arange(size), len(groupings))
    ties = sparse.coo_array((np.ones(len(rows)), (rows, np.concatenate(firsts))), shape=(size, size))
    return np.asarray(connected_components(ties, directed=False)[1], np.int64)


def assign_folds(labels: Labels, heads: Heads, groups: Rows, count: int, seed: int) -> Rows:
    """Deal whole groups to folds, largest first, each to the fold that most lacks its classes."""
    from scipy import sparse

    rows, columns = np.nonzero(labels >= 0)
    classes = labels[rows, columns] + np.array([block.start for block in heads.blocks])[columns]
    share = 1 / np.bincount(classes, minlength=heads.width)[classes]
    shares = sparse.csr_array((share, (groups[rows], classes)), shape=(groups.max() + 1, heads.width))
    sizes = np.bincount(groups[rows], minlength=groups.max() + 1)
    # Jitter lets the seed reorder groups of unequal size too.
    order = np.argsort(-sizes * np.random.default_rng(seed).uniform(1, 2, len(sizes)))
    held = np.zeros((heads.width, count))
    filled = np.zeros(count)
    fold_of = np.zeros(len(sizes), np.int64)
    for turn, group in enumerate(order):
        span = slice(shares.indptr[group], shares.indptr[group + 1])
        own, weight = shares.indices[span], shares.data[span]
        fold = turn if turn < count else (weight @ held[own] + 1e-9 * filled / len(rows)).argmin()
        held[own, fold] += weight
        filled[fold] += sizes[group]
        fold_of[group] = fold
    return fold_of[groups]


def sample_rows(groups: Rows, folds: Rows, size: int, seed: int) -> Rows:
    """About `size` rows, in whole groups, drawn evenly from every fold."""
    if size >= len(groups):
        return np.arange(len(groups))
    rank = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    keep = np.zeros(len(groups), bool)
    for fold in range(folds.max() + 1):
        ranks = np.sort(rank[folds == fold])
        keep |= (folds == fold) & (rank <= ranks[max(0, len(ranks) * size // len(groups) - 1)])
    return np.flatnonzero(keep)


class Split(NamedTuple):
    """Positions of the rows that train, that stop training, and that are predicted."""

    train: Rows
    dev: Rows
    held: Rows


class Scheme(NamedTuple):
    """How folds make up the `parts` that are held out in turn: part `p` is every fold that is `p` modulo `parts`.

    With `holdout` there is one part, made of the first `HELD_FOLDS` folds.
    """

    parts: int
    holdout: bool = False

    def held(self, folds: Rows, part: int) -> NDArray[np.bool_]:
        return folds < HELD_FOLDS if self.holdout else folds % self.parts == part

    def scored(self, folds: Rows) -> NDArray[np.bool_]:
        """The rows that some part holds out."""
        return self.held(folds, 0) | (not self.holdout)

    def split(self, folds: Rows, part: int, *, stops_early: bool) -> Split:
        # The dev fold stops training; the held-out fold must stay unseen for the stack.
        dev = (folds == (HELD_FOLDS if self.holdout else (part + 1) % (folds.max() + 1))) & stops_early
        held = self.held(folds, part)
        return Split(np.flatnonzero(~dev & ~held), np.flatnonzero(dev), np.flatnonzero(held))


def assign_holdout(labels: Labels, heads: Heads, groups: Rows, share: float, seed: int) -> Rows:
    """Folds for a single split: `HELD_FOLDS` held out, on which the stack is cross-fitted; one dev; one to train."""
    slices = assign_folds(labels, heads, groups, SLICES, seed)
    held = round(share * SLICES)
    return np.where(slices < held, slices % HELD_FOLDS, HELD_FOLDS + (slices >= held + (SLICES - held) // 10))

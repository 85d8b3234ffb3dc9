"""Logistic regression for all folds and heads as one batched problem.

Conjugate gradients with a Newton line search: an iteration reads the features twice however many problems there
are, and each problem has its own steps and its own stop, so none depends on its companions.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.heads.bayes import squared_scales
from atc_plugins.heads.design import Design, Matrix

TOLERANCE = 5e-3
MAX_ITERATIONS = 150
_MAX_WEIGHTS = 16_000_000
_CONSTANT_PENALTY = 0.01
_TYPICAL_CURVATURE = 0.05


def fit_logistic(
    design: Design, heads: atc.Heads, labels: atc.Labels, penalty: float, *, bayes: bool = False
) -> list[list[Matrix]]:
    """Weights by fold and head for `labels[folds, rows, heads]`. A two-class head has a single column.

    With `bayes`, a column's penalty falls with the square of its log-count ratio, which is the same as scaling it.
    """
    weights: list[list[Matrix]] = [[np.empty(0, np.float32)] * len(heads) for _ in labels]
    for size in {head.size for head in heads}:
        problems = [(fold, h) for fold in range(len(labels)) for h, head in enumerate(heads) if head.size == size]
        columns = 1 if size == 2 else size
        step = max(1, _MAX_WEIGHTS // (max(design.width, labels.shape[1]) * columns))
        for start in range(0, len(problems), step):
            batch = problems[start : start + step]
            solved = _solve(design, np.stack([labels[fold, :, h] for fold, h in batch], 1), columns, penalty, bayes)
            for number, (fold, h) in enumerate(batch):
                weights[fold][h] = solved[:, number].copy()
    return weights


def class_weights(weights: list[Matrix]) -> Matrix:
    """`[columns, all classes]`. A two-class head's one column is its positive class's log-odds against a zero."""
    return np.hstack([np.pad(head, ((0, 0), (1, 0))) if head.shape[1] == 1 else head for head in weights])


def _probabilities(scores: Matrix) -> Matrix:
    if scores.shape[2] == 1:
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * scores))
    weights = np.exp(scores - scores.max(2, keepdims=True))
    return np.asarray(weights / weights.sum(2, keepdims=True))


def _dot(left: Matrix, right: Matrix) -> Matrix:
    """Each problem's inner product of two `[length, problems, columns]` arrays."""
    flat = (len(left), -1)
    by_column = np.einsum("ij,ij->j", left.reshape(flat), right.reshape(flat))
    return np.asarray(by_column.reshape(left.shape[1:]).sum(1, keepdims=True))


def _preconditioner(design: Design, ridge: Matrix, rows: int, columns: int) -> Callable[[Matrix], Matrix]:
    """Turns a gradient into the step that would be right if the columns, once centred, were unrelated.

    All n-grams rise and fall with the constant. Left uncentred, that one direction takes more than half the iterations.
    """
    means = design.transposed(np.full((rows, 1), 1 / rows, np.float32))[:, 0]
    means[-1] = 0
    spread = np.maximum(design.column_squares() - rows * means**2, 0)
    scale = 1 / (ridge + spread[:, None, None] * np.float32(_TYPICAL_CURVATURE / columns))

    def descent(gradient: Matrix) -> Matrix:
        step: Matrix = means[:, None, None] * -gradient[-1]
        step += gradient
        step *= scale
        step[-1] -= np.einsum("i,ij->j", means, step.reshape(len(means), -1)).reshape(step.shape[1:])
        return step

    return descent


def _solve(design: Design, labels: NDArray[np.int64], columns: int, penalty: float, bayes: bool) -> Matrix:
    rows, problems = labels.shape
    shape = (design.width, problems, columns)
    known = (labels >= 0)[..., None].astype(np.float32)
    target = (labels[..., None] == (1 if columns == 1 else np.arange(columns))).astype(np.float32)
    ridge = np.full((design.width, 1, 1), penalty, np.float32)
    if bayes:
        counts = design.transposed(np.concatenate([target, known], 2).reshape(rows, -1)).reshape(*shape[:2], -1)
        ridge = ridge / squared_scales(counts[..., :-1], counts[..., -1:])
    ridge[-1] = _CONSTANT_PENALTY
    preconditioned = _preconditioner(design, ridge, rows, columns)

    weights, direction = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    scores = np.zeros((rows, problems, columns), np.float32)
    previous, previous_size = np.zeros(shape, np.float32), np.full((problems, 1), np.inf, np.float32)
    active = np.ones((problems, 1), bool)
    enough = TOLERANCE**2 * known.sum(0)
    for _ in range(MAX_ITERATIONS):
        residuals = (_probabilities(scores) - target) * known
        pull = ridge * weights
        gradient = design.transposed(residuals.reshape(rows, -1)).reshape(shape)
        gradient += pull
        descent = preconditioned(gradient)
        size = _dot(gradient, descent)
        active &= size > enough
        if not active.any():
            break
        direction *= active * np.maximum(0, (size - _dot(previous, descent)) / previous_size)
        direction -= descent
        previous, previous_size = gradient, np.maximum(size, 1e-30)

        moves = (design @ direction.reshape(design.width, -1)).reshape(scores.shape)
        slope, bend = _dot(pull, direction), _dot(np.multiply(ridge, direction, out=descent), direction)
        step = active * _line_search(scores, moves, target, known, slope, bend)
        weights += np.multiply(step, direction, out=descent)
        scores += step * moves
    return weights


def _line_search(scores: Matrix, moves: Matrix, target: Matrix, known: Matrix, slope: Matrix, bend: Matrix) -> Matrix:
    """Newton steps along each problem's direction, kept inside the interval known to hold the minimum."""
    step = np.zeros_like(slope)
    low, high = np.zeros_like(slope), np.full_like(slope, np.inf)
    # Flat softmax curvature can propose a leap; no score may move further than this in one step.
    reach = 8 / np.maximum(np.abs(moves).max((0, 2))[:, None], 1e-20)
    moves = moves * known
    for _ in range(3):
        proba = _probabilities(scores + step * moves)
        first = _dot(proba - target, moves) + slope + step * bend
        shift = proba * moves
        mean = shift.sum(2, keepdims=True)
        second = np.maximum(_dot(shift, moves) - _dot(mean, mean), 0) + bend + 1e-30
        low, high = np.where(first < 0, step, low), np.where(first < 0, high, step)
        newton = np.minimum(step - first / second, step + reach)
        step = np.where((low <= newton) & (newton <= high), newton, (low + np.minimum(high, low + reach)) / 2)
    return step

"""Ways to combine the models' probabilities, and the logistic regression that learns one."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows

Members = NDArray[np.float32]
"""`[models, rows, all classes]` probabilities."""

# A few weights need no more than this many probabilities a model.
MAX_CELLS = 200_000
ROWS_A_BIAS = 50


class Blend(BaseModel, frozen=True):
    """`weights[head][model]` apply to log-probabilities if `method` is logistic, else to probabilities."""

    method: Literal["logistic", "mean", "single"]
    weights: list[list[float]]
    bias: list[float] = []

    def apply(self, heads: Heads, members: Members) -> Probabilities:
        values = _log(members) if self.method == "logistic" else members
        mixed = np.empty(members.shape[1:], np.float32)
        for block, weights in zip(heads.blocks, self.weights, strict=True):
            mixed[:, block] = sum(w * model[:, block] for w, model in zip(weights, values, strict=True))
        return heads.softmax(mixed + np.array(self.bias)) if self.method == "logistic" else mixed

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each model's share of the total weight."""
        weights = np.mean(self.weights, 0)
        return np.asarray(weights / (weights.sum() or 1))


def _log(proba: Members) -> Members:
    return np.log(np.maximum(proba, np.float32(1e-6)))


def fit_logistic(heads: Heads, labels: Labels, members: Members) -> Blend:
    """A regression a head, with one weight a model and, given rows enough, one bias a class.

    With two classes this is plain logistic regression on the models' log-odds.
    """
    weights, biases = [], []
    for head, block, column in zip(heads, heads.blocks, labels.T, strict=True):
        rows = np.flatnonzero(column >= 0)
        if len(rows) * head.size > MAX_CELLS:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[: MAX_CELLS // head.size])
        solution = _regress(_log(members[:, rows, block]), column[rows])
        weights.append(solution[: len(members)].tolist())
        biases += solution[len(members) :].tolist()
    return Blend(method="logistic", weights=weights, bias=biases)


def _regress(logs: Members, labels: Rows) -> NDArray[np.float64]:
    from scipy.optimize import minimize

    models, rows, classes = logs.shape
    # Relative to the true class, whose own score is then zero.
    true = logs[:, np.arange(rows), labels]
    margins = np.ascontiguousarray((logs - true[..., None]).transpose(0, 2, 1), np.float64).reshape(models, -1)
    counts = np.bincount(labels, minlength=classes)
    start = np.concatenate([np.full(models, 1 / models), np.zeros(classes)])

    def loss(theta: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scores = (theta[:models] @ margins).reshape(classes, rows) + theta[models:, None]
        top = scores.max(0)
        proba = np.exp(scores - top)
        total = proba.sum(0)
        proba /= total
        pull = theta - start
        value = (np.log(total) + top).sum() - theta[models:] @ counts + pull @ pull / 2
        gradient = np.concatenate([margins @ proba.ravel(), proba.sum(1) - counts]) + pull
        return value / max(rows, 1), gradient / max(rows, 1)

    # A negative weight would let the stack read a fold's labels off the other folds' base rates.
    bias = (None, None) if classes == 2 or rows >= ROWS_A_BIAS * classes else (0, 0)
    bounds = [(0, None)] * models + [bias] * classes
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)


def cross_fitted_logistic(heads: Heads, labels: Labels, members: Members, folds: Rows) -> Probabilities:
    """Predict each fold with a regression fitted on the other folds."""
    proba = np.empty(members.shape[1:], np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        proba[held] = fit_logistic(heads, labels[~held], members[:, ~held]).apply(heads, members[:, held])
    return proba

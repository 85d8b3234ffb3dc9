"""Ways to combine the models' probabilities, and the logistic regression that learns one."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.recipe.schema import Method

Members = NDArray[np.float32]
"""`[models, rows, all classes]` probabilities."""

# A few weights need no more than this many probabilities a model.
MAX_CELLS = 200_000
ROWS_A_BIAS = 50


class Blend(BaseModel, frozen=True):
    """`weights[head][model]` apply to log-probabilities if `method` is logistic, else to probabilities."""

    method: Method | Literal["single"]
    weights: list[list[float]]
    bias: list[float] = []

    @classmethod
    def plain(cls, method: Method | Literal["single"], heads: Heads, weights: NDArray[np.floating]) -> "Blend":
        """A weighted mean, the same for every head."""
        return cls(method=method, weights=[(weights / weights.sum()).tolist()] * len(heads))

    def apply(self, heads: Heads, members: Members) -> Probabilities:
        by_class = np.repeat(np.array(self.weights, np.float32), [head.size for head in heads], 0).T
        mixed = np.zeros(members.shape[1:], np.float32)
        for weights, proba in zip(by_class, members, strict=True):
            if weights.any():
                mixed += weights * (floored_log(proba) if self.method == "logistic" else proba)
        return heads.softmax(mixed + np.array(self.bias, np.float32)) if self.method == "logistic" else mixed

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each model's share of the total weight."""
        weights = np.mean(self.weights, 0)
        return np.asarray(weights / (weights.sum() or 1))


def floored_log(proba: Members) -> Members:
    return np.log(np.maximum(proba, np.float32(1e-6)))


def fit_logistic(heads: Heads, labels: Labels, members: Members, least: float = 0) -> Blend:
    """A regression a head, with one weight a model and, given rows enough, one bias a class.

    With two classes this is plain logistic regression on the models' log-odds. No weight is below `least`.
    """
    weights, biases = [], []
    for head, block, column in zip(heads, heads.blocks, labels.T, strict=True):
        rows = np.flatnonzero(column >= 0)
        if len(rows) * head.size > MAX_CELLS:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[: MAX_CELLS // head.size])
        own = members[..., block] if len(rows) == len(column) else members[:, rows, block]
        solution = _regress(floored_log(np.ascontiguousarray(own.transpose(0, 2, 1))), column[rows], least)
        weights.append(solution[: len(members)].tolist())
        biases += solution[len(members) :].tolist()
    return Blend(method="logistic", weights=weights, bias=biases)


def _regress(logs: Members, labels: Rows, least: float) -> NDArray[np.float64]:
    from scipy.optimize import minimize

    models, classes, rows = logs.shape
    # Relative to the true class, whose own score is then zero.
    margins = (logs - np.take_along_axis(logs, labels[None, None], 1)).reshape(models, -1)
    counts = np.bincount(labels, minlength=classes)
    start = np.concatenate([np.full(models, 1 / models), np.zeros(classes)])

    def loss(theta: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        short = theta.astype(np.float32)
        proba = (short[:models] @ margins).reshape(classes, rows)
        proba += short[models:, None]
        proba -= (top := proba.max(0))
        np.exp(proba, out=proba)
        proba /= (total := proba.sum(0))
        pull = theta - start
        value = (np.log(total) + top).sum(dtype=np.float64) - theta[models:] @ counts + pull @ pull / 2
        gradient = np.concatenate([margins @ proba.ravel(), proba.sum(1) - counts]) + pull
        return value / scale, gradient / scale

    # The loss of a rare class is small, and the solver's tolerances are absolute.
    scale = max(1, rows - counts.max())
    # A negative weight would let the stack read a fold's labels off the other folds' base rates.
    bias = (None, None) if classes == 2 or rows >= ROWS_A_BIAS * classes else (0, 0)
    bounds = [(least, None)] * models + [bias] * classes
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}).x)


def cross_fitted_logistic(heads: Heads, labels: Labels, members: Members, folds: Rows) -> Probabilities:
    """Predict each fold with a regression fitted on the other folds."""
    proba = np.empty(members.shape[1:], np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        proba[held] = fit_logistic(heads, labels[~held], members[:, ~held]).apply(heads, members[:, held])
    return proba

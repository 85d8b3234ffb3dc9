"""Choose the ensemble and its thresholds, and score that whole choice on rows that took no part in it."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.blend import Blend, Members, cross_fitted_logistic, fit_logistic
from atc.ensemble.metrics import Metric, Truth
from atc.ensemble.thresholds import best_score, decide, pick_thresholds

INNER_FOLDS = 3


class Ensemble(BaseModel, frozen=True):
    blend: Blend
    thresholds: list[float]


@dataclass(frozen=True)
class Stacked:
    """The ensemble fitted on all rows, and the cross-fitted output of the way it was chosen."""

    ensemble: Ensemble
    proba: Probabilities
    predicted: Labels


def choose_ensemble(metric: Metric, truth: Truth, members: Members, folds: Rows) -> Ensemble:
    """The regression, unless the plain mean or a single model does as well out of fold."""
    heads, count = truth.heads, len(members)
    plain = [Blend(method="single", weights=[row.tolist()] * len(heads)) for row in np.eye(count)]
    if count > 1:
        plain.insert(0, Blend(method="mean", weights=[[1 / count] * count] * len(heads)))
    candidates = [(blend, blend.apply(heads, members)) for blend in plain]
    regression = fit_logistic(heads, truth.labels, members)
    # One model's log-odds gain nothing from a regression, and with no weight at all it would ignore the text.
    if (count > 1 or heads.width > 2 * len(heads) or not metric.of_confusions) and regression.shares.any():
        candidates.append((regression, cross_fitted_logistic(heads, truth.labels, members, folds)))
    blend, proba = max(candidates, key=lambda candidate: metric.sign * best_score(metric, truth, candidate[1]))
    return Ensemble(blend=blend, thresholds=pick_thresholds(metric, truth, proba))


def stack(metric: Metric, truth: Truth, members: Members, folds: Rows) -> Stacked:
    proba = np.empty(members.shape[1:], np.float32)
    predicted = np.empty_like(truth.labels)
    for fold in np.unique(folds):
        held = folds == fold
        inner = np.unique(folds[~held], return_inverse=True)[1] % INNER_FOLDS
        ensemble = choose_ensemble(metric, truth[~held], members[:, ~held], inner)
        proba[held] = ensemble.blend.apply(truth.heads, members[:, held])
        predicted[held] = decide(truth.heads, proba[held], ensemble.thresholds)
    return Stacked(choose_ensemble(metric, truth, members, folds), proba, predicted)


def losses_without(metric: Metric, truth: Truth, members: Members, folds: Rows) -> list[float]:
    """How much the cross-fitted regression's score worsens when each model is left out."""

    def gain(kept: Members) -> float:
        proba = cross_fitted_logistic(truth.heads, truth.labels, kept, folds % INNER_FOLDS)
        return metric.sign * best_score(metric, truth, proba)

    whole = gain(members)
    return [whole - gain(np.delete(members, model, 0)) for model in range(len(members))]

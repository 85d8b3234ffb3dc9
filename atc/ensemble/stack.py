"""Choose the ensemble and its rule, and score that whole choice on rows that took no part in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.blend import Blend, Members, cross_fitted_logistic, fit_logistic
from atc.ensemble.decisions import Judge, Rule
from atc.ensemble.metrics import Truth
from atc.recipe.schema import Method

INNER_FOLDS = 3
# With this many rows, the regression's few weights fit them no better than they would fit new ones.
AMPLE_ROWS = 3000
SHARPNESS = 200
GREEDY_STEPS = 8
_LEAST_SLOPE = 0.05


class Ensemble(Rule):
    """A plain blend is followed by a `calibration`: a regression on its own log-probabilities."""

    blend: Blend
    calibration: Blend | None = None

    def apply(self, heads: Heads, members: Members) -> Probabilities:
        proba = self.blend.apply(heads, members)
        return self.calibration.apply(heads, proba[None]) if self.calibration else proba


@dataclass(frozen=True)
class Stacked:
    """An ensemble fitted on all rows, and the cross-fitted output of the way it was made."""

    ensemble: Ensemble
    proba: Probabilities
    predicted: Labels


def score_weights(scores: Sequence[float]) -> np.ndarray:
    """`softmax(200 * score)`: a model one point behind weighs a seventh as much."""
    weights = np.exp(SHARPNESS * (np.array(scores) - max(scores)))
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Contest:
    """The ways to combine some models, fitted on some rows."""

    judge: Judge
    truth: Truth
    members: Members
    folds: Rows

    def gain(self, proba: Probabilities) -> float:
        return self.judge.metric.sign * self.judge.best_score(self.truth, proba)

    @cached_property
    def singles(self) -> list[float]:
        return [self.gain(proba) for proba in self.members]

    @cached_property
    def regression(self) -> tuple[Blend, Probabilities]:
        heads, labels = self.truth.heads, self.truth.labels
        blend = fit_logistic(heads, labels, self.members)
        if len(labels) >= AMPLE_ROWS:
            return blend, blend.apply(heads, self.members)
        return blend, cross_fitted_logistic(heads, labels, self.members, self.folds)

    @cached_property
    def greedy(self) -> np.ndarray:
        """Start from the best model, and add whichever helps most, again if need be, until none does."""
        counts, best = np.eye(len(self.members))[np.argmax(self.singles)], max(self.singles)
        total = self.members[counts.argmax()]
        for size in range(2, GREEDY_STEPS + 1):
            gains = [self.gain((total + proba) / size) for proba in self.members]
            if max(gains) <= best:
                break
            best, total = max(gains), total + self.members[np.argmax(gains)]
            counts[np.argmax(gains)] += 1
        return np.asarray(counts)

    def blend(self, method: Method) -> tuple[Blend, Probabilities]:
        if method == "logistic":
            return self.regression
        if method == "mean":
            weights = np.ones(len(self.members))
        else:
            weights = score_weights(self.singles) if method == "weighted" else self.greedy
        blend = Blend.plain(method, self.truth.heads, weights)
        return blend, blend.apply(self.truth.heads, self.members)

    def winner(self, methods: Sequence[Method]) -> tuple[Blend, Probabilities]:
        """The regression, unless the plain mean, a single model or one of `methods` does as well."""
        heads, count = self.truth.heads, len(self.members)
        best = int(np.argmax(self.singles)) if count > 1 else 0
        single = Blend.plain("single", heads, np.eye(count)[best]), self.members[best]
        if count == 1:
            return single
        others = [self.blend(method) for method in dict.fromkeys((*methods, "logistic")) if method != "mean"]
        # With no weight at all, the regression would ignore the text.
        candidates = [self.blend("mean"), single, *(other for other in others if other[0].shares.any())]
        return max(candidates, key=lambda one: self.singles[best] if one is single else self.gain(one[1]))

    def ensemble(self, blend: Blend, proba: Probabilities) -> Ensemble:
        heads, calibration = self.truth.heads, None
        if blend.method != "logistic":
            calibration = fit_logistic(heads, self.truth.labels, proba[None], _LEAST_SLOPE)
            proba = calibration.apply(heads, proba[None])
        return Ensemble(blend=blend, calibration=calibration, **dict(self.judge.pick(self.truth, proba)))

    def ensembles(self, methods: Sequence[Method]) -> dict[str, Ensemble]:
        """The winner as `stack`, and each of `methods` as `stack:method`."""
        named = {f"stack:{method}": self.ensemble(*self.blend(method)) for method in methods}
        winner = self.winner(methods)
        return {"stack": named.get(f"stack:{winner[0].method}") or self.ensemble(*winner), **named}


def stack(
    judge: Judge, truth: Truth, members: Members, folds: Rows, methods: Sequence[Method] = ()
) -> dict[str, Stacked]:
    stacks = {
        name: Stacked(ensemble, np.empty(members.shape[1:], np.float32), np.empty_like(truth.labels))
        for name, ensemble in Contest(judge, truth, members, folds).ensembles(methods).items()
    }
    for fold in np.unique(folds):
        held = folds == fold
        inner = np.unique(folds[~held], return_inverse=True)[1] % INNER_FOLDS
        for name, ensemble in (
            Contest(judge, truth[~held], members.compress(~held, 1), inner).ensembles(methods).items()
        ):
            stacks[name].proba[held] = proba = ensemble.apply(truth.heads, members.compress(held, 1))
            stacks[name].predicted[held] = ensemble.decide(truth.heads, proba)
    return stacks


def losses_without(judge: Judge, truth: Truth, members: Members, folds: Rows) -> list[float]:
    """How much the regression's score worsens when each model is left out."""

    def gain(kept: Members) -> float:
        contest = Contest(judge, truth, kept, folds % INNER_FOLDS)
        return contest.gain(contest.regression[1])

    whole = gain(members)
    return [whole - gain(np.delete(members, model, 0)) for model in range(len(members))]

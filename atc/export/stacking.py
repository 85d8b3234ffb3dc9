"""A bundle of some of the run's own models."""

import math
from collections.abc import Hashable
from functools import cache
from pathlib import Path

import numpy as np

from atc.deploy.predictor import Predictor
from atc.ensemble.blend import Members
from atc.ensemble.stack import INNER_FOLDS, Contest, Ensemble, stack
from atc.ensemble.trust import measure_trust
from atc.errors import AtcError
from atc.export import speed
from atc.export.limits import Limits
from atc.export.selection import Team, best_fitting, pruned
from atc.export.source import Source
from atc.run import bundle
from atc.run.results import Predictions

# Of the width of the stack's 95% interval: about a fifth of its standard error.
_NEGLIGIBLE = 0.05


def stacked(rows: Predictions, names: list[str]) -> Members:
    return np.stack([rows.proba[name] for name in names])


class Choice:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._source, self._limits, self._oof = source, limits, source.run.results.oof
        self._methods = source.manifest.recipe.get("ensembles", [])
        self._gain, self._steps = cache(self._measured_gain), cache(self._measured_steps)

    def _ordered(self, team: Team) -> list[str]:
        return [name for name in self._source.manifest.members if name in team]

    def _measured_gain(self, team: Team) -> float:
        oof = self._oof
        contest = Contest(self._source.judge, oof.truth, stacked(oof, self._ordered(team)), oof.folds % INNER_FOLDS)
        # A lone member gets a regression too, as its calibration.
        return max(contest.gain(proba) for _, proba in (contest.winner(self._methods), contest.regression))

    def _measured_steps(self, name: str) -> speed.Steps:
        source = self._source
        with source.predictor.computing():
            return speed.steps(source.member(name), source.run.corpus, source.predictor.threads)

    def _cost(self, team: Team) -> tuple[float, int]:
        size = self._source.size(team)
        seconds: dict[Hashable, float] = {}
        for name in team if math.isfinite(self._limits.latency) else ():
            seconds |= {step: max(own, seconds.get(step, 0)) for step, own in self._steps(name).items()}
        return sum(seconds.values()), size

    def _fits(self, team: Team) -> bool:
        return self._limits.allow(*self._cost(team))

    def team(self, *, prune: bool) -> Team:
        manifest, team = self._source.manifest, Team(self._source.used)
        if self._limits != Limits() and not self._fits(team):
            offered = [r.name for r in map(manifest.record, manifest.members) if self._source.can_open(r)]
            if (found := best_fitting(offered, self._fits, self._gain)) is None:
                needs = "".join(f"\n{name}: {self._limits.describe(*self._cost(Team([name])))}" for name in offered)
                raise AtcError(f"No model of the run fits, even alone. Raise the limit, or try --distill.{needs}")
            team = found
        costliest = sorted(self._ordered(team), key=lambda name: manifest.record(name).rows_per_second or 0)
        scores = manifest.record("stack").scores
        assert scores
        return pruned(costliest, self._gain, _NEGLIGIBLE * (scores.interval[1] - scores.interval[0])) if prune else team

    def write(self, team: Team, folder: Path) -> float:
        """Returns the bundle's out-of-fold score."""
        source, oof = self._source, self._oof
        names, ensemble, trust = source.manifest.members, source.manifest.ensemble, source.manifest.trust
        proba, predicted = oof.proba["stack"], oof.predicted["stack"]
        changed = team != Team(source.used)
        # The leaderboard's score does not hold either if it rests on imported predictions.
        if changed or source.predictor.notices:
            names = self._ordered(team) if changed else names
            refitted = stack(source.judge, oof.truth, stacked(oof, names), oof.folds, self._methods)["stack"]
            ensemble, proba, predicted = refitted.ensemble if changed else ensemble, refitted.proba, refitted.predicted
            trust = measure_trust(oof.truth, proba, predicted, oof.folds)
        assert ensemble
        kept = np.flatnonzero(ensemble.blend.shares)
        names = [names[number] for number in kept]
        source.contents(names).write(folder)
        bundle.seal(folder, source.bundled([*map(source.manifest.record, names)], _narrowed(ensemble, kept), trust))
        return source.judge.metric.score(oof.truth, proba, predicted)


def _narrowed(ensemble: Ensemble, kept: np.ndarray) -> Ensemble:
    weights = np.array(ensemble.blend.weights)[:, kept].tolist()
    return ensemble.model_copy(update={"blend": ensemble.blend.model_copy(update={"weights": weights})})


def check_against_run(source: Source, copy: Predictor) -> None:
    """Each member must predict from the bundle what it predicts from the run."""
    with copy.computing():
        for name, proba in copy.by_member(source.sample).items():
            member = source.member(name)
            expected = member.alone(source.sample, copy.threads)
            if (gap := np.abs(proba - expected).max()) > member.kind.tolerance:
                raise AtcError(f"{name} predicts differently from a bundle, by {gap:.2g}, so none was written.")

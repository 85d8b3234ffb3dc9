"""Search a model's parameters and window with Optuna.

Nothing of the study is stored while it runs. Trials are asked and told in a fixed order, so a resumed run
replays them against the cached fits and arrives at the same place.
"""

import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from atc.data.folds import Scheme, sample_rows
from atc.data.heads import Labels, Probabilities
from atc.data.texts import Rows
from atc.ensemble.blend import fit_logistic
from atc.ensemble.bootstrap import resampled_scores
from atc.ensemble.decisions import Judge
from atc.ensemble.metrics import BUILT_IN, Metric, Truth
from atc.plugin.store import Usage
from atc.recipe.schema import Range
from atc.run.dispatch import Dispatcher, held_out
from atc.run.entries import Entry
from atc.run.jobs import Fit, FitReport, Training
from atc.run.manifest import Setup, Trial
from atc.run.pool import JobFailed, together

if TYPE_CHECKING:
    import optuna

# Trials that run side by side. It is fixed, so that the number of workers cannot change the result.
WAVE = 2
CALIBRATED = "calibrated log-loss"
_LOG_LOSS = BUILT_IN["log_loss"]


@dataclass(frozen=True)
class Bench:
    """The training rows as the runner knows them."""

    data: str
    truth: Truth
    groups: Rows
    folds: Rows
    scheme: Scheme
    language: str
    seed: int

    def scope(self, folds: int | None = None, sample: int | None = None) -> Training:
        """All the rows or a sample, in the run's folds or in fewer."""
        scheme = self.scheme._replace(parts=min(self.scheme.parts, folds or self.scheme.parts))
        if sample is None or sample >= len(self.folds):
            return Training(data=self.data, scheme=scheme)
        return Training(data=self.data, scheme=scheme, sample=sample, seed=self.seed)

    def _outcome(
        self, metric: Metric | None, scope: Training, jobs: Sequence[Fit]
    ) -> tuple[Rows, Probabilities, Labels]:
        """Finished fits' held-out rows together, with their probabilities and decisions."""
        kept = sample_rows(self.groups, self.folds, scope.sample or len(self.folds), scope.seed)
        by_fold = held_out(jobs)
        rows = np.concatenate([kept[scope.scheme.held(self.folds[kept], fold)] for fold in by_fold])
        truth, proba = self.truth[rows], np.concatenate(list(by_fold.values()))
        if metric is None:
            # The stack rescales every model, so a trial is not marked down for being over-confident.
            proba = fit_logistic(truth.heads, truth.labels, proba[None]).apply(truth.heads, proba[None])
        return rows, proba, Judge(metric or _LOG_LOSS).pick(truth, proba, rough=True).decide(truth.heads, proba)

    def score(self, metric: Metric | None, scope: Training, jobs: Sequence[Fit]) -> float:
        rows, proba, predicted = self._outcome(metric, scope, jobs)
        score = (metric or _LOG_LOSS).score(self.truth[rows], proba, predicted)
        if not math.isfinite(score):
            raise JobFailed(f"its tuning metric came out as {score}")
        return score

    def clearly_beats(
        self, metric: Metric | None, scope: Training, first: Sequence[Fit], second: Sequence[Fit]
    ) -> bool:
        """Whether the gain is more than its standard error. The best of several trials always leads by luck."""
        scorer, resamples = metric or _LOG_LOSS, []
        for rows, proba, predicted in (self._outcome(metric, scope, jobs) for jobs in (first, second)):
            resamples.append(resampled_scores(scorer, self.truth[rows], self.groups[rows], proba, predicted))
        gains = scorer.sign * (resamples[0] - resamples[1])
        return bool(gains.mean() > gains.std())


class Tuned(BaseModel):
    best: Setup
    trials: list[Trial] = []
    seconds: float = 0.0
    usage: Usage = Usage()


@dataclass
class _Attempt:
    trial: "optuna.Trial"
    record: Trial
    setup: Setup
    jobs: list[Fit] = field(default_factory=list)
    reports: list[FitReport] = field(default_factory=list)


def distribution(values: Range) -> "optuna.distributions.BaseDistribution":
    from optuna import distributions

    low, high = values.extremes[0], values.extremes[-1]
    if values.choices:
        # As JSON, any value can be a choice.
        return distributions.CategoricalDistribution([json.dumps(choice) for choice in values.choices])
    kind: Any = distributions.IntDistribution if isinstance(low, int) else distributions.FloatDistribution
    return kind(low, high, log=values.log)  # type: ignore[no-any-return]


def new_study(entry: Entry, metric: Metric | None, seed: int) -> "optuna.Study":
    """A seeded study whose first trial is the entry's defaults."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(
            direction="maximize" if metric and metric.higher_is_better else "minimize",
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4, multivariate=True),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        )
    defaults = entry.default_values.items()
    study.enqueue_trial({name: json.dumps(v) if entry.space[name].choices else v for name, v in defaults})
    return study


def ask(study: "optuna.Study", entry: Entry) -> tuple["optuna.Trial", dict[str, Any]]:
    trial = study.ask({name: distribution(values) for name, values in entry.space.items()})
    return trial, {name: json.loads(v) if entry.space[name].choices else v for name, v in trial.params.items()}


async def tune(entry: Entry, bench: Bench, dispatcher: Dispatcher) -> Tuned:
    from optuna.trial import TrialState

    study = new_study(entry, entry.tuning_metric, bench.seed)
    scope = bench.scope(entry.folds, entry.sample)
    steps = dispatcher.batches(entry.default, range(min(entry.tuning_folds, scope.scheme.parts)))

    async def advance(attempt: _Attempt, step: list[int]) -> None:
        try:
            if not attempt.jobs:
                attempt.setup = await dispatcher.prepare(attempt.setup, bench.language)
                await dispatcher.fetch(attempt.setup)
            jobs = dispatcher.fit_jobs(attempt.setup, scope, step, bench.seed, keep=False)
            attempt.reports += await dispatcher.fit(jobs)
            attempt.jobs += jobs
            attempt.record.folds += len(step)
            attempt.record.score = bench.score(entry.tuning_metric, scope, attempt.jobs)
        except JobFailed as failure:
            # Far corners of a range may diverge. The defaults may not, and nor may the machine.
            if failure.by_chance or attempt.trial.number == 0:
                raise
            attempt.record.state, attempt.record.score = "failed", None

    attempts: list[_Attempt] = []
    while len(attempts) < entry.trials:
        dispatcher.track.stage = f"tuning {len(attempts) + 1}/{entry.trials}"
        wave = []
        for _ in range(min(WAVE, entry.trials - len(attempts))):
            trial, values = ask(study, entry)
            wave.append(
                _Attempt(trial, Trial(values=values, state="complete", score=None, folds=0), entry.setup(values))
            )
        for number, step in enumerate(steps):
            await together(advance(attempt, step) for attempt in wave if attempt.record.state == "complete")
            for attempt in wave:
                if attempt.record.state == "complete" and attempt.record.score is not None:
                    attempt.trial.report(attempt.record.score, number)
                    if step is not steps[-1] and attempt.trial.should_prune():
                        attempt.record.state = "pruned"
        for attempt in wave:
            state = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
            score = attempt.record.score if attempt.record.state == "complete" else None
            study.tell(attempt.trial, score, state[attempt.record.state])
        attempts += wave
    best = attempts[study.best_trial.number]
    if not bench.clearly_beats(entry.tuning_metric, scope, best.jobs, attempts[0].jobs):
        best = attempts[0]
    tuned = Tuned(best=best.setup, trials=[attempt.record for attempt in attempts])
    for attempt in attempts:
        for report in attempt.reports:
            tuned.seconds += report.seconds
            tuned.usage.add(report.usage)
    return tuned

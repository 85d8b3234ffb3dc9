"""What one form of a model would cost on this machine, from its plugin's estimate."""

import math
from dataclasses import dataclass

import numpy as np

from atc.data.texts import Rows
from atc.run.dispatch import Dispatcher
from atc.run.entries import Entry
from atc.run.jobs import Estimate, FeatureNeed, Training
from atc.run.manifest import Setup
from atc.run.tuning import WAVE

# What a job costs beyond its plugin's work.
_JOB_SECONDS = 0.03


@dataclass(frozen=True)
class Quote:
    """Costs are core-seconds; `seconds` and `tuning_seconds` are time on the clock."""

    entry: Entry
    setup: Setup
    scope: Training
    estimate: Estimate
    dispatcher: Dispatcher
    folds: Rows
    test_rows: int

    @property
    def test_share(self) -> float:
        return self.test_rows / len(self.folds)

    @property
    def training_share(self) -> float:
        scheme = self.scope.scheme
        return 1 - min(float(np.mean(scheme.held(self.folds, part))) for part in range(scheme.parts))

    @property
    def fold(self) -> float:
        share = self.training_share
        return self.estimate.cost * share / 0.9 + self.estimate.predict_cost * (1 - share)

    @property
    def fits(self) -> int:
        return self.scope.scheme.parts * self.entry.seeds

    @property
    def predicting(self) -> float:
        return self.estimate.predict_cost * self.fits * self.test_share

    @property
    def trial(self) -> float:
        entry = self.entry
        # In any other form than blocks, each window is a text of its own, with its own features.
        features = 0 if self.setup.form == "blocks" else sum(need.cost for need in self.estimate.features)
        folds = min(entry.tuning_folds, self.scope.scheme.parts)
        return (self.fold * folds + features) * min(1, entry.sample / len(self.folds)) + 3 * _JOB_SECONDS

    @property
    def _lanes(self) -> int:
        return self.dispatcher.shared.pool.lanes(self.estimate.device)

    def _feature_seconds(self, need: FeatureNeed) -> float:
        cores = self.dispatcher.shared.pool.width("cpu") if need.parallel and need.device == "cpu" else 1
        return need.cost * (1 + self.test_share) / cores

    @property
    def seconds(self) -> float:
        """For features that no other model has paid for, the folds and the test rows."""
        jobs = len(self.dispatcher.batches(self.setup, range(self.scope.scheme.parts))) * self.entry.seeds
        job = (self.fold * self.fits + self.predicting) / jobs + _JOB_SECONDS
        features = sum(self._feature_seconds(n) for n in self.estimate.features if not self.dispatcher.is_paid(n))
        return features + job * math.ceil(jobs / self._lanes)

    def tuning_seconds(self, trials: int) -> float:
        return self.trial * trials / min(WAVE, self._lanes)

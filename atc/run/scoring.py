"""Stack the trained models and score every row of the leaderboard."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from atc.ensemble.bootstrap import interval
from atc.ensemble.metrics import Metric
from atc.ensemble.stack import Ensemble, choose_ensemble, losses_without, stack
from atc.ensemble.thresholds import cross_fitted_decisions, decide, pick_thresholds
from atc.plugin.source import core_digest, digest, metric_digest
from atc.plugin.state import building, save_state
from atc.run.manifest import Scores
from atc.run.results import Predictions, Results

_SCORING_CODE = [f"ensemble/{name}.py" for name in ("blend", "bootstrap", "metrics", "stack", "thresholds")]


class Verdict(BaseModel):
    """`ranked` is the leaderboard's stack. `deployed` leaves out models that cannot predict new text."""

    scores: dict[str, Scores] = {}
    ranked: Ensemble | None = None
    deployed: Ensemble | None = None


def score_run(
    results: Path,
    metric: Metric,
    oof: Predictions,
    test: Predictions | None,
    imported: Collection[str],
) -> tuple[str, Verdict]:
    """Score the models' probabilities in `oof` and `test`. Returns the name of the stored results too."""
    inputs = (oof.to_state(), test and test.to_state(), list(oof.proba), sorted(imported))
    folder = results / digest(inputs, metric_digest(metric), core_digest("run/scoring.py", *_SCORING_CODE))
    if not folder.exists():
        verdict, resamples = _score(metric, oof, test, imported)
        with building(folder) as partial:
            save_state(Results(oof, test, resamples).to_state(), partial)
            (partial / "verdict.json").write_text(verdict.model_dump_json(), "utf-8")
    return folder.name, Verdict.model_validate_json((folder / "verdict.json").read_bytes())


def _score(
    metric: Metric, oof: Predictions, test: Predictions | None, imported: Collection[str]
) -> tuple[Verdict, dict[str, np.ndarray]]:
    truth, names, verdict = oof.truth, list(oof.proba), Verdict()
    thresholds = {}
    for name in names:
        oof.predicted[name] = cross_fitted_decisions(metric, truth, oof.proba[name], oof.folds)
        thresholds[name] = pick_thresholds(metric, truth, oof.proba[name])

    if names:
        members = np.stack([oof.proba[name] for name in names])
        stacked = stack(metric, truth, members, oof.folds)
        oof.proba["stack"], oof.predicted["stack"] = stacked.proba, stacked.predicted
        thresholds["stack"] = stacked.ensemble.thresholds
        verdict.ranked = stacked.ensemble
        own = [name not in imported for name in names]
        if any(own):
            verdict.deployed = stacked.ensemble if all(own) else choose_ensemble(metric, truth, members[own], oof.folds)
        if test:
            test.proba["stack"] = stacked.ensemble.blend.apply(truth.heads, np.stack([test.proba[n] for n in names]))

    thresholds["majority"] = [0.5] * len(truth.heads)
    for rows in filter(None, (oof, test)):
        rows.proba["majority"] = np.tile(truth.heads.prior(truth.labels), (len(rows.ids), 1))
        for name in rows.proba.keys() - rows.predicted.keys():
            rows.predicted[name] = decide(truth.heads, rows.proba[name], thresholds[name])

    resamples = {name: oof.resampled(metric, name) for name in oof.proba}
    for name in oof.proba:
        verdict.scores[name] = scores = Scores(
            oof=oof.score(metric, name),
            spread=float(np.std(oof.fold_scores(metric, name), ddof=1)),
            interval=interval(resamples[name]),
            thresholds=thresholds[name],
        )
        if test and test.labelled:
            scores.test, scores.test_interval = (test.score(metric, name), interval(test.resampled(metric, name)))
    if verdict.ranked:
        losses = losses_without(metric, truth, members, oof.folds) if len(names) > 1 else [None]
        for name, weight, loss in zip(names, verdict.ranked.blend.shares, losses, strict=True):
            verdict.scores[name].weight, verdict.scores[name].loss_without = float(weight), loss
    return verdict, resamples

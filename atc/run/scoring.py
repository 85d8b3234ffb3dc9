"""Stack the trained models and score every row of the leaderboard."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from atc.ensemble.bootstrap import FEWER_RESAMPLES, interval
from atc.ensemble.decisions import Judge, Rule
from atc.ensemble.metrics import Truth
from atc.ensemble.stack import Contest, Ensemble, losses_without, stack
from atc.ensemble.timing import time_steps
from atc.ensemble.trust import Trust, measure_trust
from atc.plugin.seals import sealed
from atc.plugin.source import CORE, core_digest, digest, metric_digest
from atc.plugin.state import save_state
from atc.recipe.schema import Method
from atc.run.manifest import Scores
from atc.run.results import Predictions, Results

_SCORING_CODE = ["run/scoring.py", *sorted(f"ensemble/{file.name}" for file in (CORE / "ensemble").glob("*.py"))]
_USUAL_MODELS, _USUAL_FOLDS = 8, 10

# To stop the workers, write the folder and leave the process.
_CLOSING_SECONDS = 0.5


class Verdict(BaseModel):
    """`ranked` is the leaderboard's stack. `deployed` leaves out models that cannot predict new text."""

    scores: dict[str, Scores] = {}
    ranked: Ensemble | None = None
    deployed: Ensemble | None = None
    trust: Trust | None = None


def scoring_seconds(judge: Judge, truth: Truth, methods: Sequence[Method]) -> tuple[float, float]:
    """About how long scoring and publishing take on this machine: a fixed part, and a part for each model."""
    step, rounds, rows = time_steps(judge, truth), _USUAL_FOLDS + 1, len(truth.labels)
    # Each round compares the models and their blends, and then fits a rule for each ensemble.
    fixed = rounds * ((2 + len(methods)) * step.gain + max(1, len(methods)) * (step.pick + step.regression))
    each = rounds * ((1 + 5 * ("greedy" in methods)) * step.gain + step.pick + step.regression)
    # Leaving each model out costs a regression of all the others.
    each += step.gain + _USUAL_MODELS * step.regression
    # A leaderboard row is also resampled, copied and stored.
    row = (5 if judge.metric.of_confusions else FEWER_RESAMPLES) * step.gain + 3e-8 * rows * truth.heads.width
    return _CLOSING_SECONDS + 3e-6 * rows + fixed + (2 + len(methods)) * row, each + row


def score_run(
    results: Path,
    judge: Judge,
    methods: Sequence[Method],
    oof: Predictions,
    test: Predictions | None,
    imported: Collection[str],
) -> tuple[str, Verdict]:
    """Score the models' probabilities in `oof` and `test`. Returns the name of the stored results too."""
    inputs = (oof.to_state(), test and test.to_state(), list(oof.proba), sorted(imported), methods, judge.class_biases)
    folder = results / digest(inputs, repr(oof.truth.heads), metric_digest(judge.metric), core_digest(*_SCORING_CODE))
    if not folder.exists():
        verdict, resamples = _score(judge, methods, oof, test, imported)
        with sealed(folder) as partial:
            save_state(Results(oof, test, resamples).to_state(), partial)
            (partial / "verdict.json").write_text(verdict.model_dump_json(), "utf-8")
    return folder.name, Verdict.model_validate_json((folder / "verdict.json").read_bytes())


def _score(
    judge: Judge, methods: Sequence[Method], oof: Predictions, test: Predictions | None, imported: Collection[str]
) -> tuple[Verdict, dict[str, np.ndarray]]:
    truth, names, verdict, metric = oof.truth, list(oof.proba), Verdict(), judge.metric
    rules: dict[str, Rule] = {}
    for name in names:
        oof.predicted[name] = judge.cross_fitted(truth, oof.proba[name], oof.folds)
        rules[name] = judge.pick(truth, oof.proba[name])

    if names:
        members = np.stack([oof.proba[name] for name in names])
        stacks = stack(judge, truth, members, oof.folds, methods)
        for name, stacked in stacks.items():
            oof.proba[name], oof.predicted[name], rules[name] = stacked.proba, stacked.predicted, stacked.ensemble
            if test:
                test.proba[name] = stacked.ensemble.apply(truth.heads, np.stack([test.proba[n] for n in names]))
        verdict.ranked = stacks["stack"].ensemble
        verdict.trust = measure_trust(truth, oof.proba["stack"], oof.predicted["stack"], oof.folds)
        if all(own := [name not in imported for name in names]):
            verdict.deployed = verdict.ranked
        elif any(own):
            verdict.deployed = Contest(judge, truth, members[own], oof.folds).ensembles(methods)["stack"]

    rules["majority"] = Rule.neutral(truth.heads)
    for rows in filter(None, (oof, test)):
        rows.proba["majority"] = np.tile(truth.heads.prior(truth.labels), (len(rows.ids), 1))
        for name in sorted(rows.proba.keys() - rows.predicted.keys()):
            rows.predicted[name] = rules[name].decide(truth.heads, rows.proba[name])

    resamples = {name: oof.resampled(metric, name) for name in oof.proba}
    for name in oof.proba:
        verdict.scores[name] = scores = Scores(
            oof=oof.score(metric, name),
            spread=float(np.std(oof.fold_scores(metric, name), ddof=1)),
            interval=interval(resamples[name]),
            **rules[name].model_dump(include=set(Rule.model_fields)),
        )
        if test and test.labelled:
            scores.test, scores.test_interval = (test.score(metric, name), interval(test.resampled(metric, name)))
    if verdict.ranked:
        losses = losses_without(judge, truth, members, oof.folds) if len(names) > 1 else [None]
        for name, weight, loss in zip(names, verdict.ranked.blend.shares, losses, strict=True):
            verdict.scores[name].weight, verdict.scores[name].loss_without = float(weight), loss
    return verdict, resamples

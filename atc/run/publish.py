"""Score a run's models, and write its manifest and submission."""

from pathlib import PurePath
from typing import Any

import atc
from atc.data.labels import submission
from atc.plugin.source import digest
from atc.plugin.state import write_file
from atc.run.brief import Brief
from atc.run.folder import RunFolder
from atc.run.manifest import Manifest, ModelRecord
from atc.run.results import Results
from atc.run.scoring import Verdict, score_run
from atc.run.training import Trainer

_PLAIN_BLENDS = {"mean": "the plain mean", "weighted": "the score-weighted mean", "greedy": "the greedy selection"}


def publish(brief: Brief, trainer: Trainer, folder: RunFolder) -> Manifest:
    recipe, task = brief.loaded.recipe, brief.task
    outcomes = {name: (brief.imported | trainer.outcomes)[name] for name in brief.selected}
    for name, outcome in outcomes.items():
        if outcome.oof is not None:
            brief.oof.proba[name] = outcome.oof
        if brief.test and outcome.test is not None:
            brief.test.proba[name] = outcome.test
        if name in brief.entries and (file := brief.registry.files.get(brief.entries[name].model.name)):
            outcome.record.plugin_file = file.name
    results, verdict = score_run(
        folder / "results", brief.judge, recipe.ensembles, brief.oof, brief.test, brief.imported
    )
    records = [outcome.record for outcome in outcomes.values()]
    others = [ModelRecord(name=name) for name in verdict.scores if name.startswith("stack:")]
    records += [*others, _stack_record(records, verdict), ModelRecord(name="majority")]
    for record in records:
        record.scores = verdict.scores.get(record.name)
    as_run = recipe.model_copy(update={"models": brief.selected})
    manifest = Manifest(
        atc=atc.__version__,
        name=brief.loaded.name,
        note=recipe.note,
        recipe=_without_paths(as_run.model_dump(mode="json", exclude_defaults=True)),
        **task.reading._asdict(),
        heads=list(task.heads),
        metric=brief.judge.metric.name,
        higher_is_better=brief.judge.metric.higher_is_better,
        rows=len(task.rows),
        folds=int(brief.oof.folds.max()) + 1,
        holdout=recipe.holdout,
        sources=[dataset.table.checksum for dataset in (task.train, task.test) if dataset],
        data=trainer.bench.data,
        texts=digest([task.train.corpus.text[row] for row in task.rows]),
        results=results,
        models=records,
        members=[name for name in brief.entries if outcomes[name].oof is not None],
        ensemble=verdict.deployed,
        trust=verdict.trust,
        window_search=trainer.windows,
        test_corpus=trainer.test_corpus.name if trainer.test_corpus else None,
    )
    test = Results.load(folder / "results" / results, task.heads).test
    if task.test and test and verdict.ranked:
        order = task.test.table_order
        ids, predicted = [test.ids[row] for row in order], test.predicted["stack"][order]
        write_file(folder / "submission.csv", submission(recipe.data.id, ids, task.heads, predicted).csv())
    else:
        (folder / "submission.csv").unlink(missing_ok=True)
    folder.publish(manifest)
    return manifest


def _stack_record(records: list[ModelRecord], verdict: Verdict) -> ModelRecord:
    if not verdict.ranked:
        return ModelRecord(name="stack", status="skipped", cause="no model finished")
    members = [record for record in records if record.status == "ok"]
    used = [record for record, share in zip(members, verdict.ranked.blend.shares, strict=True) if share]
    speeds = [record.rows_per_second for record in used if record.rows_per_second]
    method = verdict.ranked.blend.method
    cause = f"{_PLAIN_BLENDS.get(method) or used[0].name + ' alone'} is used"
    if len(members) > 1:
        cause += ", as the regression did not beat it; for the oof score, each fold's choice was made without it"
    return ModelRecord(
        name="stack",
        cause=None if method == "logistic" else cause,
        rows_per_second=1 / sum(1 / speed for speed in speeds) if speeds else None,
        bytes=sum(record.bytes or 0 for record in used),
    )


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    if isinstance(value, str) and (path := PurePath(value)).is_absolute():
        # A digest in place of the folder still tells two files of one name apart.
        return f"<{digest(str(path.parent))[:6]}>/{path.name}"
    return value

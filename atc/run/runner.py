"""Run a recipe: check it, train its models, stack them, and publish the result."""

import asyncio
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from threadpoolctl import threadpool_limits

import atc
from atc.data.dataset import Dataset
from atc.data.heads import Heads
from atc.data.output import submission
from atc.data.task import Task, load_task, read_source
from atc.ensemble.metrics import Metric, Truth, default_metric
from atc.errors import suggest
from atc.plugin.discovery import Registry, discover
from atc.plugin.source import digest
from atc.plugin.state import building, save_state, write_file
from atc.recipe.load import LoadedRecipe
from atc.recipe.schema import Columns, ModelEntry
from atc.run import exchange
from atc.run.dispatch import Shared, keep_corpus
from atc.run.entries import Entry, learner_entry, model_entry, recipe_metric, select_models
from atc.run.folder import RunFolder
from atc.run.jobs import Site
from atc.run.manifest import Manifest, ModelRecord
from atc.run.pool import Pool, default_workers
from atc.run.results import Predictions, Results
from atc.run.scoring import Verdict, score_run
from atc.run.status import Watcher
from atc.run.training import Outcome, StandIn, Trainer
from atc.run.tuning import Bench


@dataclass(frozen=True)
class Options:
    data_dir: Path | None = None
    models: Sequence[str] | None = None
    plugins: Sequence[Path] = ()
    """Plugin files whose models join the recipe's."""
    workers: int | None = None
    device: str = "auto"


def run_recipe(loaded: LoadedRecipe, folder: RunFolder, options: Options, watcher: Watcher) -> Manifest:
    started, recipe = time.monotonic(), loaded.recipe
    plugin_files = [loaded.origins["plugins", str(n)].folder / file for n, file in enumerate(recipe.plugins)]
    for number, file in enumerate(plugin_files):
        if not file.is_file():
            raise loaded.origins.error(("plugins", str(number)), f"names {file}, but there is no such file.")
    plugin_files += options.plugins
    registry = discover(plugin_files)
    for package, cause in registry.broken.items():
        watcher.note(f"The plugin {package} did not load: {cause}")
    selected = select_models(loaded, registry, options.models)
    if options.models is None:
        given, used = ({file.resolve() for file in options.plugins}, {m.plugin or name for name, m in selected.items()})
        selected |= {name: ModelEntry() for name, file in registry.files.items() if file in given and name not in used}
    if not selected:
        raise loaded.origins.error(("models",), f"lists no model to train.\n{suggest('', registry.models, 'Models')}")
    entries = {name: model_entry(loaded, registry, name, m) for name, m in selected.items() if not m.predictions}
    stand_in = _stand_in(loaded, registry, selected, named=options.models is not None)
    metric = recipe_metric(loaded, registry, ("metric",), recipe.metric) if recipe.metric else None

    task = load_task(loaded, options.data_dir)
    metric = metric or registry.metrics[default_metric(task.heads, task.labels)]
    watcher.note(_describe(task, metric))
    oof, test = _empty_predictions(task, recipe.data.id)
    outcomes = {}
    for name, model in selected.items():
        if model.predictions:
            table = read_source(
                loaded, ("models", name, "predictions"), model.predictions, exchange.COLUMNS, options.data_dir
            )
            outcomes[name] = Outcome(ModelRecord(name=name), *exchange.import_probabilities(table, oof, test))

    # On one thread, the stack's sums come out the same on any number of cores.
    with folder.claim(), threadpool_limits(1):
        _keep_files(folder, [*entries.values(), *([stand_in.entry] if stand_in else [])], plugin_files)
        site = Site(
            folder=folder.path.resolve(),
            cache=folder.path.resolve() / "cache",
            plugin_files=tuple(file.resolve() for file in plugin_files),
            heads=task.heads,
            device=options.device,
            cap_bytes=recipe.cache_gb * 1e9,
        )
        corpus = task.train.corpus
        trainer = Trainer(
            entries=entries,
            stand_in=stand_in,
            bench=Bench(
                _keep_training_rows(folder, task), oof.truth, task.groups, task.folds, corpus.language, recipe.seed
            ),
            shared=Shared(Pool(site, options.workers or default_workers(), recipe.job_timeout, watcher.note)),
            watcher=watcher,
            test_corpus=keep_corpus(site.cache, task.test.corpus) if task.test else None,
            test_rows=len(test.ids) if test else 0,
            budget=recipe.time_budget,
            started=started,
        )
        asyncio.run(trainer.run())
        outcomes = {name: (outcomes | trainer.outcomes)[name] for name in selected}
        for name, outcome in outcomes.items():
            if outcome.oof is not None:
                oof.proba[name] = outcome.oof
            if test and outcome.test is not None:
                test.proba[name] = outcome.test
            if name in entries and (source := registry.files.get(entries[name].model.name)):
                outcome.record.plugin_file = source.name

        results, verdict = score_run(folder / "results", metric, oof, test, selected.keys() - entries.keys())
        records = _records(outcomes, verdict)
        manifest = Manifest(
            atc=atc.__version__,
            name=loaded.name,
            note=recipe.note,
            recipe=_without_paths(
                recipe.model_copy(update={"models": selected}).model_dump(mode="json", exclude_defaults=True)
            ),
            columns=Columns(**recipe.data.model_dump(include=set(Columns.model_fields))),
            context=recipe.context,
            language=corpus.language,
            heads=list(task.heads),
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            rows=len(task.rows),
            folds=task.fold_count,
            data=trainer.bench.data,
            texts=digest([corpus.text[row] for row in task.rows]),
            results=results,
            models=records,
            members=[name for name in entries if outcomes[name].oof is not None],
            ensemble=verdict.deployed,
            window_search=trainer.windows,
        )
        if task.test and verdict.ranked:
            _write_submission(folder, manifest, task.test)
        else:
            (folder / "submission.csv").unlink(missing_ok=True)
        folder.publish(manifest)
    return manifest


def _stand_in(
    loaded: LoadedRecipe, registry: Registry, selected: dict[str, ModelEntry], *, named: bool
) -> StandIn | None:
    search, key = loaded.recipe.window_search, ("window_search",)
    if search is None:
        return None
    if not loaded.recipe.data.dialogue:
        raise loaded.origins.error(key, "needs dialogues; name their column in data.dialogue.")
    for heir in search.heirs:
        if heir not in loaded.recipe.models:
            choices = suggest(heir, loaded.recipe.models, "Models")
            raise loaded.origins.error(
                (*key, "heirs"), f'names "{heir}", which is not a model of the recipe.\n{choices}'
            )
    metric = recipe_metric(loaded, registry, (*key, "metric"), search.metric) if search.metric else None
    stand_in = StandIn(search, learner_entry(loaded, registry, key, search), metric)
    return None if named and not selected.keys() & set(search.heirs) else stand_in


def _describe(task: Task, metric: Metric) -> str:
    table, corpus = task.train.table, task.train.corpus
    dialogues = f" in {corpus.dialogue[-1] + 1:,} dialogues" if corpus.dialogue else ""
    unlabelled = f", {len(corpus) - len(task.rows):,} unlabelled" if len(corpus) > len(task.rows) else ""
    heads = ", ".join(
        f'{head.name} (positive class "{head.classes[1]}")' if head.size == 2 else f"{head.name} ({head.size} classes)"
        for head in task.heads
    )
    return (
        f"{table.described}: {len(corpus):,} rows{dialogues}{unlabelled}, language {corpus.language}\n"
        f"Predicting {heads} on {task.fold_count} folds, scored by {metric.name}"
    )


def _empty_predictions(task: Task, id_column: str | None) -> tuple[Predictions, Predictions | None]:
    ids = task.train.ids(id_column)
    truth = Truth(task.heads, task.labels, task.train.dialogue[task.rows])
    oof = Predictions([ids[row] for row in task.rows], truth, task.groups, task.folds, {}, {})
    return oof, Predictions.awaiting(task.test, task.heads, task.test_labels, id_column) if task.test else None


def _keep_files(folder: RunFolder, entries: Sequence[Entry], plugin_files: Sequence[Path]) -> None:
    for entry in entries:
        for name, source in entry.files.items():
            if not (copy := folder / name).exists():
                with building(copy.parent) as partial:
                    if source.is_dir():
                        shutil.copytree(source, partial / copy.name, ignore=shutil.ignore_patterns(".git"))
                    else:
                        shutil.copyfile(source, partial / copy.name)
    for file in plugin_files:
        (folder / "plugins").mkdir(exist_ok=True)
        (folder / "plugins" / file.name).write_bytes(file.read_bytes())


def _keep_training_rows(folder: RunFolder, task: Task) -> str:
    arrays = {"rows": task.rows, "labels": task.labels, "groups": task.groups, "folds": task.folds}
    key = digest(task.train.corpus.digest, arrays, [head.size for head in task.heads])
    if not (folder / "data" / key).exists():
        with building(folder / "data" / key) as partial:
            save_state(arrays, partial)
            (partial / "corpus.json").write_text(task.train.corpus.to_json(), "utf-8")
    return key


def _records(outcomes: dict[str, Outcome], verdict: Verdict) -> list[ModelRecord]:
    records = [outcome.record for outcome in outcomes.values()]
    stack = ModelRecord(name="stack", status="skipped", cause="no model finished")
    if verdict.ranked:
        shares = dict(zip((r.name for r in records if r.status == "ok"), verdict.ranked.blend.shares, strict=True))
        used = [record for record in records if shares.get(record.name)]
        speeds = [record.rows_per_second for record in used if record.rows_per_second]
        stack = ModelRecord(
            name="stack",
            cause={
                "logistic": None,
                "mean": "the plain mean is used: the regression did not beat it out of fold",
                "single": f"{used[0].name if used else ''} alone is used: nothing beat it out of fold",
            }[verdict.ranked.blend.method],
            rows_per_second=1 / sum(1 / speed for speed in speeds) if speeds else None,
            bytes=sum(record.bytes or 0 for record in used),
        )
    records += [stack, ModelRecord(name="majority")]
    for record in records:
        record.scores = verdict.scores.get(record.name)
    return records


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


def _write_submission(folder: RunFolder, manifest: Manifest, dataset: Dataset) -> None:
    test = Results.load(folder / "results" / manifest.results, Heads(manifest.heads)).test
    assert test
    order = dataset.table_order
    text = submission(
        manifest.columns.id, [test.ids[row] for row in order], test.truth.heads, test.predicted["stack"][order]
    )
    write_file(folder / "submission.csv", text)

"""Everything that is settled and checked before a run trains or writes anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.task import Task, load_task, read_source
from atc.ensemble.metrics import Metric, Truth, default_metric
from atc.errors import suggest
from atc.plugin.discovery import Registry, discover
from atc.plugin.metric_check import try_metric
from atc.recipe.load import LoadedRecipe
from atc.recipe.schema import ModelEntry
from atc.run import exchange
from atc.run.entries import SIDES, Entry, learner_entry, model_entry, recipe_metric, select_models
from atc.run.manifest import ModelRecord
from atc.run.results import Predictions
from atc.run.status import Watcher
from atc.run.training import Outcome, StandIn


@dataclass(frozen=True)
class Brief:
    """Of the `selected` models, `entries` are to be trained and `imported` came as probabilities."""

    loaded: LoadedRecipe
    plugin_files: list[Path]
    registry: Registry
    selected: dict[str, ModelEntry]
    entries: dict[str, Entry]
    imported: dict[str, Outcome]
    stand_in: StandIn | None
    metric: Metric
    task: Task
    oof: Predictions
    test: Predictions | None


def make_brief(
    loaded: LoadedRecipe, models: Sequence[str] | None, plugins: Sequence[Path], data_dir: Path | None, watcher: Watcher
) -> Brief:
    """`models` narrows the recipe's models, and those of the files in `plugins` join them."""
    recipe = loaded.recipe
    plugin_files = [*_plugin_files(loaded), *plugins]
    registry = discover(plugin_files)
    for package, cause in registry.broken.items():
        watcher.note(f"The plugin {package} did not load: {cause}")
    selected = select_models(loaded, registry, models)
    used = {model.plugin or name for name, model in selected.items()}
    given = {file.resolve() for file in plugins} - {file for name, file in registry.files.items() if name in used}
    selected |= {name: ModelEntry() for name, file in registry.files.items() if file in given}
    if not selected:
        raise loaded.origins.error(("models",), f"lists no model to train.\n{suggest('', registry.models, 'Models')}")
    entries = {name: model_entry(loaded, registry, name, m) for name, m in selected.items() if not m.predictions}
    stand_in = _stand_in(loaded, registry)
    if stand_in and models is not None and not selected.keys() & set(stand_in.search.heirs):
        stand_in = None
    metric = recipe_metric(loaded, registry, ("metric",), recipe.metric) if recipe.metric else None

    task = load_task(loaded, data_dir)
    metric = metric or registry.metrics[default_metric(task.heads, task.labels)]
    for scorer in filter(
        None, (metric, stand_in.metric if stand_in else None, *(e.tuning_metric for e in entries.values()))
    ):
        try_metric(scorer, task.heads)
    ids = task.train.ids(recipe.data.id)
    truth = Truth(task.heads, task.labels, task.train.dialogue[task.rows])
    oof = Predictions([ids[row] for row in task.rows], truth, task.groups, task.folds, {}, {})
    test = Predictions.awaiting(task.test, task.heads, task.test_labels, recipe.data.id) if task.test else None
    imported = {}
    for name, model in selected.items():
        if model.predictions:
            table = read_source(loaded, ("models", name, "predictions"), model.predictions, exchange.COLUMNS, data_dir)
            imported[name] = Outcome(ModelRecord(name=name), *exchange.import_probabilities(table, oof, test))
    for line in (*_description(task, metric), *_cautions(task), *_untuned(entries, selected)):
        watcher.note(line)
    return Brief(loaded, plugin_files, registry, selected, entries, imported, stand_in, metric, task, oof, test)


def _plugin_files(loaded: LoadedRecipe) -> list[Path]:
    files = [loaded.origins["plugins", str(n)].folder / file for n, file in enumerate(loaded.recipe.plugins)]
    for number, file in enumerate(files):
        if not file.is_file():
            raise loaded.origins.error(("plugins", str(number)), f"names {file}, but there is no such file.")
    return files


def _stand_in(loaded: LoadedRecipe, registry: Registry) -> StandIn | None:
    search, key = loaded.recipe.window_search, ("window_search",)
    if search is None:
        return None
    if not loaded.recipe.data.dialogue:
        raise loaded.origins.error(key, "needs dialogues; name their column in data.dialogue.")
    for heir in search.heirs:
        if heir not in loaded.recipe.models:
            choices = suggest(heir, loaded.recipe.models, "Models")
            raise loaded.origins.error((*key, "heirs"), f'names "{heir}", which is not in models.\n{choices}')
        model = loaded.recipe.models[heir]
        if model.before or model.after or (model.form or loaded.recipe.context.form) == "alone":
            raise loaded.origins.error((*key, "heirs"), f'names "{heir}", which has a window of its own.')
    metric = recipe_metric(loaded, registry, (*key, "metric"), search.metric) if search.metric else None
    return StandIn(search, learner_entry(loaded, registry, key, search), metric)


def _description(task: Task, metric: Metric) -> list[str]:
    corpus = task.train.corpus
    dialogues = f" in {corpus.dialogue[-1] + 1:,} dialogues" if corpus.dialogue else ""
    unlabelled = f", {len(corpus) - len(task.rows):,} unlabelled" if len(corpus) > len(task.rows) else ""
    heads = ", ".join(
        f'{head.name} (positive class "{head.classes[1]}")' if head.size == 2 else f"{head.name} ({head.size} classes)"
        for head in task.heads
    )
    return [
        f"{task.train.table.described}: {len(corpus):,} rows{dialogues}{unlabelled}, language {corpus.language}",
        f"Predicting {heads} on {task.fold_count} folds, scored by {metric.name}",
    ]


def _cautions(task: Task) -> list[str]:
    cautions = []
    for head, labels in zip(task.heads, task.labels.T, strict=True):
        cells = np.unique(labels[labels >= 0] * task.fold_count + task.folds[labels >= 0])
        if lone := [head.classes[n] for n in np.flatnonzero(np.bincount(cells // task.fold_count) == 1)]:
            names = ", ".join(f'"{name}"' for name in lone[:5]) + ", ..." * (len(lone) > 5)
            cautions.append(f"Found in one fold only, and so never right out of fold: {head.name} {names}")
    if task.test and task.test_labels is not None:
        known = set(zip(task.train.corpus.text, task.train.corpus.second or task.train.corpus.text, strict=True))
        test = task.test.corpus
        share = np.mean([pair in known for pair in zip(test.text, test.second or test.text, strict=True)])
        # In dialogues, short turns repeat everywhere.
        if share > (0.5 if test.dialogue else 0.05):
            cautions.append(f"{share:.0%} of the test texts are also training texts, which flatters the test score.")
    return cautions


def _untuned(entries: dict[str, Entry], selected: dict[str, ModelEntry]) -> list[str]:
    return [
        f"{name} is not tuned, so its range for {key} is not searched: it uses {value}."
        for name, entry in entries.items()
        for key, value in entry.default_values.items()
        if entry.trials < 2 and key not in SIDES and key in selected[name].params
    ]

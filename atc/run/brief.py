"""Everything that is settled and checked before a run trains or writes anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.duplicates import twins
from atc.data.task import Task, load_task, read_source
from atc.data.unlabelled import load_unlabelled
from atc.ensemble.decisions import Judge
from atc.ensemble.metrics import Metric, Truth, default_metric
from atc.errors import suggest
from atc.plugin.discovery import Plugin, Registry, discover
from atc.plugin.metric_check import try_metric
from atc.plugin.source import digest
from atc.recipe.load import LoadedRecipe
from atc.recipe.schema import ModelEntry
from atc.run import exchange
from atc.run.entries import SIDES, Entry, learner_entry, model_entry, recipe_metric, select_models
from atc.run.manifest import ModelRecord
from atc.run.results import Predictions
from atc.run.status import Watcher
from atc.run.training import Outcome, StandIn

_MOST_NAMED = 4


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
    judge: Judge
    task: Task
    oof: Predictions
    test: Predictions | None
    unlabelled: dict[str, str]
    """The lines of `data.unlabelled`, under the file name by which parameters know them."""

    @property
    def sizes(self) -> list[Entry]:
        """All that may be trained: every size of every model, and the window search's stand-in."""
        entries = (*self.entries.values(), *([self.stand_in.entry] if self.stand_in else []))
        return [size for entry in entries for size in entry.sizes]


def make_brief(
    loaded: LoadedRecipe,
    models: Sequence[str] | None,
    plugins: Sequence[Plugin],
    data_dir: Path | None,
    watcher: Watcher,
) -> Brief:
    """`models` narrows the recipe's models, and those of `plugins` join them."""
    recipe = loaded.recipe
    files = [file for file in plugins if isinstance(file, Path)]
    plugin_files = [*_plugin_files(loaded), *files]
    registry = discover([*plugin_files, *plugins])
    for package, cause in registry.broken.items():
        watcher.note(f"The plugin {package} did not load: {cause}")
    selected = select_models(loaded, registry, models)
    used = {model.plugin or name for name, model in selected.items()}
    given = {file.resolve() for file in files} - {file for name, file in registry.files.items() if name in used}
    selected |= {name: ModelEntry() for name, file in registry.files.items() if file in given}
    selected |= {kind.name: ModelEntry() for kind in plugins if isinstance(kind, type) and kind.name not in used}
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
    unlabelled, notices = {}, task.notices
    if recipe.data.unlabelled and any(entry.awaits_unlabelled for entry in entries.values()):
        lines, notice = load_unlabelled(loaded, task, data_dir)
        file = f"files/{digest(lines)}/unlabelled.txt"
        unlabelled, notices = {file: "\n".join(lines)}, [*notices, notice]
        entries = {name: entry.with_unlabelled(file) for name, entry in entries.items()}
    elif recipe.data.unlabelled:
        notices = [*notices, "data.unlabelled is not read: it is for pretraining, and no model asks for it."]
    oof = _held_out(task, recipe.data.id)
    test = None
    if task.test:
        known = twins(task.test.corpus, task.train.corpus)
        test = Predictions.awaiting(task.test, task.heads, task.test_labels, recipe.data.id, known)
    imported = {}
    for name, model in selected.items():
        if model.predictions:
            table = read_source(loaded, ("models", name, "predictions"), model.predictions, exchange.COLUMNS, data_dir)
            imported[name] = Outcome(ModelRecord(name=name), *exchange.import_probabilities(table, oof, test))
    for line in (*notices, *_description(task, metric), *_cautions(task, test), *_untuned(entries, selected)):
        watcher.note(line)
    judge = Judge(metric, recipe.class_biases)
    return Brief(
        loaded, plugin_files, registry, selected, entries, imported, stand_in, judge, task, oof, test, unlabelled
    )


def _held_out(task: Task, id_column: str | None) -> Predictions:
    held = task.scheme.scored(task.folds)
    rows, train, ids = task.rows[held], task.train, task.train.ids(id_column)
    truth = Truth(task.heads, task.labels[held], train.dialogue[rows])
    places = (rows, train.lines[rows], train.order[rows])
    return Predictions([ids[row] for row in rows], truth, task.groups[held], task.folds[held], {}, {}, *places)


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
    unlabelled = f", {len(corpus) - len(task.rows):,} without a label and left out" * (len(corpus) > len(task.rows))
    columns = []
    for column, own in task.heads.columns.items():
        head = task.heads[own[0]]
        kind = f'positive class "{head.classes[1]}"' if head.size == 2 else f"{head.size} classes"
        columns.append(f"""{column} ({f'{len(own)} labels joined with "{head.separator}"' if head.column else kind})""")
    if len(columns) > _MOST_NAMED:
        columns = [f"{len(columns)} label columns, such as {columns[0]},"]
    split = "one split" if task.scheme.holdout else f"{task.scheme.parts} folds"
    return [
        f"{task.train.table.described}: {len(corpus):,} rows{dialogues}{unlabelled}, language {corpus.language}",
        f"Predicting {', '.join(columns)} on {split}, scored by {metric.name}",
    ]


def _cautions(task: Task, test: Predictions | None) -> list[str]:
    lone, count = [], int(task.folds.max()) + 1
    for head, labels in zip(task.heads, task.labels.T, strict=True):
        cells = np.unique(labels[labels >= 0] * count + task.folds[labels >= 0])
        classes = np.flatnonzero(np.bincount(cells // count) == 1)
        lone += [f'{head.column or head.name} "{head.classes[number]}"' for number in classes]
    names = ", ".join(lone[:5]) + ", ..." * (len(lone) > 5)
    cautions = [f"Found in one fold only, and so never right out of fold: {names}"] * bool(lone)
    if test and test.labelled and test.rows is not None and (share := (test.rows >= 0).mean()) > 0.05:
        cautions.append(f"{share:.0%} of the test texts are also training texts, which flatters the test score.")
    return cautions


def _untuned(entries: dict[str, Entry], selected: dict[str, ModelEntry]) -> list[str]:
    return [
        f"{name} is not tuned, so its range for {key} is not searched: it uses {value}."
        for name, entry in entries.items()
        for key, value in entry.default_values.items()
        if entry.trials < 2 and key not in SIDES and key in selected[name].params
    ]

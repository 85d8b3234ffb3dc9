"""Run a recipe: check it, train its models, and publish the result."""

import asyncio
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from atc.data.task import Task
from atc.plugin.source import digest
from atc.plugin.state import building, save_state
from atc.recipe.load import LoadedRecipe
from atc.run.brief import Brief, make_brief
from atc.run.dispatch import Shared, keep_corpus
from atc.run.folder import RunFolder
from atc.run.jobs import Site
from atc.run.manifest import Manifest
from atc.run.pool import Pool, default_workers
from atc.run.publish import publish
from atc.run.status import Watcher
from atc.run.training import Trainer
from atc.run.tuning import Bench


@dataclass(frozen=True)
class Options:
    data_dir: Path | None = None
    models: Sequence[str] | None = None
    plugins: Sequence[Path] = ()
    workers: int | None = None
    device: str = "auto"


def run_recipe(loaded: LoadedRecipe, folder: RunFolder, options: Options, watcher: Watcher) -> Manifest:
    started = time.monotonic()
    brief = make_brief(loaded, options.models, options.plugins, options.data_dir, watcher)
    recipe, task = loaded.recipe, brief.task
    # On one thread, the stack's sums come out the same on any number of cores.
    with folder.claim(), threadpool_limits(1):
        _keep_files(folder, brief)
        data = _keep_training_rows(folder, task)
        site = Site(
            folder=folder.path.resolve(),
            cache=folder.path.resolve() / "cache",
            plugin_files=tuple(file.resolve() for file in brief.plugin_files),
            heads=task.heads,
            device=options.device,
            cap_bytes=recipe.cache_gb * 1e9,
        )
        trainer = Trainer(
            entries=dict(brief.entries),
            stand_in=brief.stand_in,
            bench=Bench(data, brief.oof.truth, task.groups, task.folds, task.train.corpus.language, recipe.seed),
            shared=Shared(Pool(site, options.workers or default_workers(), recipe.job_timeout, watcher.note)),
            watcher=watcher,
            test_corpus=keep_corpus(site.cache, task.test.corpus) if task.test else None,
            test_rows=len(task.test.corpus) if task.test else 0,
            budget=recipe.time_budget,
            started=started,
        )
        asyncio.run(trainer.run())
        return publish(brief, trainer, folder)


def _keep_files(folder: RunFolder, brief: Brief) -> None:
    for entry in (*brief.entries.values(), *([brief.stand_in.entry] if brief.stand_in else [])):
        for name, source in entry.files.items():
            if not (copy := folder / name).exists():
                with building(copy.parent) as partial:
                    if source.is_dir():
                        shutil.copytree(source, partial / copy.name, ignore=shutil.ignore_patterns(".git"))
                    else:
                        shutil.copyfile(source, partial / copy.name)
    for file in brief.plugin_files:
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

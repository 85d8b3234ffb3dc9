"""Run a recipe: check it, train its models, and publish the result."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from atc.data.task import Task
from atc.ensemble.metrics import Truth
from atc.extras import require_extra
from atc.plugin.discovery import Plugin, pack_classes
from atc.plugin.seals import sealed
from atc.plugin.source import digest, neighbours
from atc.plugin.state import save_state, write_file
from atc.recipe.load import LoadedRecipe
from atc.run import clock, forks
from atc.run.brief import Brief, make_brief
from atc.run.budget import Scheduler
from atc.run.checkup import Checkup
from atc.run.dispatch import Shared, keep_corpus
from atc.run.files import NamedFile, keep_file
from atc.run.folder import RunFolder
from atc.run.jobs import Site
from atc.run.manifest import Manifest
from atc.run.pool import Pool, on_this_machine
from atc.run.publish import publish
from atc.run.repair import repair
from atc.run.scoring import scoring_seconds
from atc.run.status import Status, Watcher, watching
from atc.run.training import Trainer
from atc.run.tuning import Bench


@dataclass(frozen=True)
class Options:
    """`started` is when the time budget began. `keep` gives files to write into the run folder, by name."""

    data_dir: Path | None = None
    models: Sequence[str] | None = None
    plugins: Sequence[Plugin] = ()
    workers: int | None = None
    device: str = "auto"
    started: float = field(default_factory=clock.now)
    keep: Callable[[Brief], dict[str, str]] | None = None
    cluster: str | None = None


class Stopped(KeyboardInterrupt):
    """Ctrl-C came, and the models that had finished were stacked and saved."""


def run_recipe(loaded: LoadedRecipe, folder: RunFolder, options: Options, watcher: Watcher) -> Manifest:
    if options.cluster:
        require_extra("cluster", "distributed")
    # The workers import while the tables are read.
    with clock.suspendable(None if options.cluster else forks.worker_server()):
        return _run(loaded, folder, options, watcher)


def _run(loaded: LoadedRecipe, folder: RunFolder, options: Options, watcher: Watcher) -> Manifest:
    brief = make_brief(loaded, options.models, options.plugins, options.data_dir, watcher)
    recipe = loaded.recipe
    # On one thread, the stack's sums come out the same on any number of cores.
    with folder.claim(), threadpool_limits(1):
        for name, text in options.keep(brief).items() if options.keep else ():
            write_file(folder / name, text)
        if damaged := repair(folder.path):
            watcher.note(f"Damaged, and so made again: {', '.join(damaged[:5])}" + ", ..." * (len(damaged) > 5))
        trainer, scheduler = _trainer(brief, folder, options, watcher), None
        if recipe.time_budget:
            scoring = scoring_seconds(brief.judge, brief.oof.truth, recipe.ensembles)
            scheduler = Scheduler(
                trainer, recipe.time_budget, options.started, recipe.budget_order == "listed", scoring
            )
        hosts = _hosts(brief, trainer, options)
        try:
            _run_aside(_watched(trainer, hosts, scheduler.run if scheduler else trainer.train_all, options.started))
        except KeyboardInterrupt:
            if not (scheduler and scheduler.restored and any(map(trainer.has_result, trainer.entries))):
                raise
            watcher.note("Stacking the models that have finished. Ctrl-C again stops at once.")
            publish(brief, trainer, folder)
            raise Stopped from None
        return publish(brief, trainer, folder)


def _run_aside(work: Coroutine[Any, Any, None]) -> None:
    """Run on a thread of its own, since a notebook's thread already has an event loop."""
    loop = asyncio.new_event_loop()
    loop.time = clock.now  # type: ignore[method-assign]
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(loop.run_until_complete, task)
        try:
            # Windows lets Ctrl-C through only between waits.
            while not wait([ended], 0.2).done:
                pass
        finally:
            loop.call_soon_threadsafe(task.cancel)
            wait([ended])
            loop.close()
    ended.result()


def _hosts(brief: Brief, trainer: Trainer, options: Options) -> AbstractAsyncContextManager[None]:
    given = (trainer.shared.pool, options.workers, brief.loaded.recipe.job_timeout, trainer.watcher.note)
    if not options.cluster:
        return on_this_machine(*given)
    from atc.run.cluster import on_cluster

    return on_cluster(options.cluster, Checkup(brief.sizes, trainer.bench.language), *given)


async def _watched(
    trainer: Trainer,
    hosts: AbstractAsyncContextManager[None],
    work: Callable[[], Coroutine[Any, Any, None]],
    started: float,
) -> None:
    def show(status: Status) -> None:
        trainer.watcher.show(status)
        # Only a second terminal reads this; a full disk is reported by the job that meets it.
        with suppress(OSError):
            write_file(trainer.folder / "status.json", status.model_dump_json())

    tracks = {name: dispatcher.track for name, dispatcher in trainer.dispatchers.items()}
    async with hosts:
        try:
            async with watching(show, tracks, started, lambda: trainer.shared.pool.size):
                await work()
        finally:
            await trainer.shared.close()


def _trainer(brief: Brief, folder: RunFolder, options: Options, watcher: Watcher) -> Trainer:
    recipe, task = brief.loaded.recipe, brief.task
    files = {name: file for size in brief.sizes for name, file in size.files.items()}
    for name, lines in brief.unlabelled.items():
        (path := folder / "cache" / name).parent.mkdir(parents=True, exist_ok=True)
        write_file(path, lines)
        files[name] = NamedFile(path, kept=False)
    _keep_files(folder, files, brief.plugin_files)
    site = Site(
        folder=folder.path.resolve(),
        cache=folder.path.resolve() / "cache",
        plugin_files=tuple(file.resolve() for file in brief.plugin_files),
        heads=task.heads,
        device=options.device,
        cap_bytes=recipe.cache_gb * 1e9,
        classes=pack_classes([kind for kind in options.plugins if isinstance(kind, type)]),
        borrowed={name: file.path.absolute().as_posix() for name, file in files.items() if not file.kept},
        on_cluster=bool(options.cluster),
    )
    truth = Truth(task.heads, task.labels, task.train.dialogue[task.rows])
    data = _keep_training_rows(folder, task)
    return Trainer(
        entries=dict(brief.entries),
        stand_in=brief.stand_in,
        bench=Bench(data, truth, task.groups, task.folds, task.scheme, task.reading.language, recipe.seed),
        shared=Shared(Pool(site)),
        watcher=watcher,
        test_corpus=keep_corpus(site.cache, task.test.corpus) if task.test else None,
        test_rows=len(task.test.corpus) if task.test else 0,
    )


def _keep_files(folder: RunFolder, files: dict[str, NamedFile], plugin_files: list[Path]) -> None:
    for name, (source, kept) in files.items():
        if kept:
            keep_file(source, folder / name)
    for plugin in map(Path.resolve, plugin_files):
        for name, file in {plugin.name: plugin, **neighbours(plugin)}.items():
            (copy := folder / "plugins" / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(copy, file.read_bytes())


def _keep_training_rows(folder: RunFolder, task: Task) -> str:
    arrays = {"rows": task.rows, "labels": task.labels, "groups": task.groups, "folds": task.folds}
    key = digest(task.train.corpus.digest, arrays, [(head.name, head.classes) for head in task.heads])
    if not (folder / "data" / key).exists():
        with sealed(folder / "data" / key) as partial:
            save_state(arrays, partial)
            (partial / "corpus.json").write_text(task.train.corpus.to_json(), "utf-8")
    return key

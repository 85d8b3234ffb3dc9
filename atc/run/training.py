"""Train a model: prepare, tune, fit the folds, predict the test rows. One model's end is not the run's."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from atc.data.heads import Probabilities
from atc.ensemble.metrics import Metric
from atc.errors import Skip
from atc.plugin.source import core_digest, digest, metric_digest
from atc.plugin.state import folder_bytes, write_file
from atc.plugin.store import Usage
from atc.recipe.schema import WindowSearch
from atc.run.dispatch import Dispatcher, Shared, held_out
from atc.run.entries import Entry
from atc.run.jobs import Fit, FitReport
from atc.run.manifest import ModelRecord, Setup, WindowSearchRecord
from atc.run.pool import JobFailed, together
from atc.run.quotes import Quote
from atc.run.status import Track, Watcher
from atc.run.tuning import CALIBRATED, Bench, Tuned, tune
from atc.run.windows import search_windows

SEARCH = "window search"


@dataclass
class Outcome:
    record: ModelRecord
    oof: Probabilities | None = None
    test: Probabilities | None = None


@dataclass(frozen=True)
class StandIn:
    search: WindowSearch
    entry: Entry
    metric: Metric | None


@dataclass
class Trainer:
    entries: dict[str, Entry]
    stand_in: StandIn | None
    bench: Bench
    shared: Shared
    watcher: Watcher
    test_corpus: Path | None
    test_rows: int
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    windows: WindowSearchRecord | None = None

    def __post_init__(self) -> None:
        self.folder = self.shared.pool.site.folder
        models = {name: entry.model for name, entry in self.entries.items()}
        if self.stand_in:
            models = {SEARCH: self.stand_in.entry.model} | models
        self.dispatchers = {name: Dispatcher(self.shared, model, Track()) for name, model in models.items()}
        self._settled: dict[str, Setup] = {}

    async def train_all(self) -> None:
        """Every model, in full."""

        async def announce(entry: Entry) -> None:
            with self.guarding(entry.name):
                await self.dispatchers[entry.name].fetch(await self.settled(entry))
                if not (await self._tuning_file(entry)).exists():
                    self.expect(await self.quote(entry))

        # Every model is surveyed before any trains, so that all shared features are known.
        await together(map(announce, self.entries.values()))
        await together([self.search(), *(self.train(e) for e in self.entries.values() if e.name not in self.outcomes)])

    def search(self) -> "asyncio.Task[None]":
        """The window search, which starts when it is first asked for."""
        if SEARCH not in self.shared.tasks:
            self.shared.tasks[SEARCH] = asyncio.create_task(self._search_windows())
        return self.shared.tasks[SEARCH]

    def has_result(self, name: str) -> bool:
        return name in self.outcomes and self.outcomes[name].oof is not None

    @contextmanager
    def guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Skip, JobFailed) as error:
            self.give_up(name, error)

    def give_up(self, name: str, error: Skip | JobFailed) -> ModelRecord:
        """A model that already has a result, at a smaller size or untuned, keeps it."""
        # The run folder keeps no path of this machine.
        cause = re.sub(r"(?<![\w:/.])(?:[A-Za-z]:\\|/)(?:[^\s/\\'\"]+[/\\])+", "", str(error))
        record = ModelRecord(name=name, status="skipped" if isinstance(error, Skip) else "failed", cause=cause)
        if isinstance(error, JobFailed):
            self.watcher.note(f"{name} failed:\n{error.traceback or error}")
        if name in self.entries and not self.has_result(name):
            self.outcomes[name] = Outcome(record)
        self.dispatchers[name].track.finish("done" if self.has_result(name) else record.status)
        self.dispatchers[name].withdraw()
        return record

    async def settled(self, entry: Entry) -> Setup:
        if (key := digest(entry.default)) not in self._settled:
            self._settled[key] = await self.dispatchers[entry.name].prepare(entry.default, self.bench.language)
        return self._settled[key]

    async def quote(self, entry: Entry, setup: Setup | None = None) -> Quote:
        setup, scope = setup or await self.settled(entry), self.bench.scope(entry.folds)
        dispatcher = self.dispatchers[entry.name]
        estimate = await dispatcher.survey(setup, scope)
        return Quote(entry, setup, scope, estimate, dispatcher, self.bench.folds, self.test_rows)

    def expect(self, quote: Quote, share: float = 1) -> None:
        """Declare a model's features, and enter a share of its folds as work to come."""
        dispatcher = quote.dispatcher
        dispatcher.declare(quote.setup, quote.scope, quote.estimate)
        dispatcher.track.finished, left = False, dispatcher.track.left
        left["folds"], left["predicting"] = quote.fold * quote.fits * share, quote.predicting
        left["test features"] = left.get("features", 0) * quote.test_share
        dispatcher.rank = dispatcher.rank or sum(left.values())

    async def _search_windows(self) -> None:
        if not self.stand_in:
            return
        search, entry, metric = self.stand_in.search, self.stand_in.entry, self.stand_in.metric
        self.windows = record = WindowSearchRecord(
            plugin=entry.model.name,
            metric=metric.name if metric else CALIBRATED,
            higher_is_better=bool(metric and metric.higher_is_better),
            cause="the time budget ran out",
        )
        try:
            record.cells, record.winner = await search_windows(
                search, entry, metric, self.bench, self.dispatchers[SEARCH]
            )
        except (Skip, JobFailed) as error:
            record.cause, record.failed = self.give_up(SEARCH, error).cause, isinstance(error, JobFailed)
        else:
            record.cause = None
            self.dispatchers[SEARCH].track.finish("done")

    def search_key(self, entry: Entry) -> str:
        """All that decides a model's tuning, but its settled parameters."""
        bench, metric = self.bench, entry.tuning_metric
        search = (entry.space, entry.trials, entry.tuning_folds, entry.sample, metric and metric_digest(metric))
        code = (
            self.dispatchers[entry.name].code,
            core_digest("run/tuning.py", "ensemble/blend.py", "ensemble/metrics.py"),
        )
        return digest(code, entry.default, search, entry.folds, bench.data, bench.seed)

    async def _tuning_file(self, entry: Entry) -> Path:
        return self.folder / "tuning" / f"{digest(self.search_key(entry), await self.settled(entry))}.json"

    async def _tuned(self, entry: Entry) -> Tuned:
        path, dispatcher = await self._tuning_file(entry), self.dispatchers[entry.name]
        if path.exists():
            return Tuned.model_validate_json(path.read_bytes())
        tuned = Tuned(best=await self.settled(entry))
        if entry.space and entry.trials > 1:
            dispatcher.track.left["tuning"] = (await self.quote(entry)).trial * entry.trials
            tuned = await tune(entry, self.bench, dispatcher)
            dispatcher.track.left["tuning"] = 0
        path.parent.mkdir(exist_ok=True)
        write_file(path, tuned.model_dump_json())
        return tuned

    async def train(self, entry: Entry) -> None:
        with self.guarding(entry.name):
            self.outcomes[entry.name] = await self._outcome(entry)
            self.dispatchers[entry.name].track.finish("done")

    async def _outcome(self, entry: Entry) -> Outcome:
        dispatcher, bench = self.dispatchers[entry.name], self.bench
        if self.stand_in and entry.name in self.stand_in.search.heirs:
            await asyncio.shield(self.search())
            if self.windows and self.windows.winner:
                entry = entry.with_window(self.windows.winner)
        tuned = await self._tuned(entry)
        dispatcher.track.stage = "fitting folds"
        scope = bench.scope(entry.folds)
        folds = range(scope.scheme.parts)
        repeats = [dispatcher.fit_jobs(tuned.best, scope, folds, bench.seed + n, keep=True) for n in range(entry.seeds)]
        jobs = [job for repeat in repeats for job in repeat]
        if missing := sum(not job.out.exists() for job in jobs):
            await dispatcher.fetch(tuned.best)
            self.expect(await self.quote(entry, tuned.best), missing / len(jobs))
        reports = await dispatcher.fit(jobs)
        oof = np.zeros((len(bench.folds), bench.truth.heads.width), np.float32)
        for repeat in repeats:
            for fold, proba in held_out(repeat).items():
                oof[scope.scheme.held(bench.folds, fold)] += proba / len(repeats)
        record, test = self._record(entry, tuned, jobs, reports), None
        record.folds = scope.scheme.parts if scope.scheme != bench.scheme else None
        if self.test_corpus:
            dispatcher.track.stage, dispatcher.track.left["test features"] = "predicting", 0
            test = await dispatcher.predict(tuned.best, record.fits, self.test_corpus, self.folder / "tests")
        return Outcome(record, oof[scope.scheme.scored(bench.folds)], test)

    def _record(self, entry: Entry, tuned: Tuned, jobs: list[Fit], reports: list[FitReport]) -> ModelRecord:
        usage = Usage()
        for report in reports:
            usage.add(report.usage)
        seconds_a_row = sum(r.seconds_a_row for r in reports) + sum(usage.transforming.values()) / len(self.bench.folds)
        stored = [*(job.out for job in jobs), *(self.folder / "features" / state for state in usage.states.values())]
        stored += [(self.folder / name).parent for name in entry.files]
        usage.add(tuned.usage)
        shared_seconds = sum((usage.fitting | usage.transforming).values())
        return ModelRecord(
            name=entry.name,
            setup=tuned.best,
            fits=[job.out.name for job in jobs],
            trials=tuned.trials,
            trial_metric=entry.tuning_metric.name if entry.tuning_metric else CALIBRATED,
            seconds=tuned.seconds + sum(report.seconds for report in reports) + shared_seconds,
            rows_per_second=1 / max(seconds_a_row, 1e-9),
            bytes=sum(map(folder_bytes, stored)),
        )

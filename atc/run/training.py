"""Train every model: prepare, tune, fit the folds, predict the test rows. One model's end is not the run's."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from atc.data.heads import Probabilities
from atc.ensemble.metrics import Metric
from atc.errors import Skip
from atc.plugin.features import Usage
from atc.plugin.source import core_digest, digest, metric_digest
from atc.plugin.state import folder_bytes, write_file
from atc.recipe.schema import WindowSearch
from atc.run.budget import DEADLINE_SHARE, Cost, Plan, make_plan
from atc.run.dispatch import Dispatcher, Shared, held_out, model_code
from atc.run.entries import Entry
from atc.run.jobs import Fit, FitReport, Training
from atc.run.manifest import ModelRecord, Setup, WindowSearchRecord
from atc.run.pool import JobFailed, together
from atc.run.status import Status, Track, Watcher, watching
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
    budget: float | None
    started: float
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    windows: WindowSearchRecord | None = None

    def __post_init__(self) -> None:
        self.folder = self.shared.pool.site.folder
        models = {name: entry.model for name, entry in self.entries.items()}
        if self.stand_in:
            models = {SEARCH: self.stand_in.entry.model} | models
        self.dispatchers = {name: Dispatcher(self.shared, model, Track()) for name, model in models.items()}
        self._costs: dict[str, Cost] = {}
        self._settled: dict[str, Setup] = {}

    async def run(self) -> None:
        tracks = {name: dispatcher.track for name, dispatcher in self.dispatchers.items()}
        try:
            async with watching(self._show, tracks, self.started, self.shared.pool.size):
                # Every model is surveyed before any trains, so that all shared features are known.
                await together(self._guarded(name, self._prepare) for name in self.entries)
                with self._planned():
                    self._search = asyncio.create_task(self._search_windows())
                    await self._until_deadline([self._guarded(name, self._train) for name in self._unfinished])
        finally:
            await self.shared.close()

    @property
    def _unfinished(self) -> list[str]:
        return [name for name in self.entries if name not in self.outcomes]

    def _show(self, status: Status) -> None:
        self.watcher.show(status)
        # Only a second terminal reads this; a full disk is reported by the job that meets it.
        with suppress(OSError):
            write_file(self.folder / "status.json", status.model_dump_json())

    async def _guarded(self, name: str, step: Callable[[str], Awaitable[None]]) -> None:
        try:
            await step(name)
        except (Skip, JobFailed) as error:
            self._give_up(name, error)

    def _give_up(self, name: str, error: Skip | JobFailed) -> ModelRecord:
        # The run folder keeps no path of this machine.
        cause = re.sub(r"(?<![\w:/.])(?:[A-Za-z]:\\|/)(?:[^\s/\\'\"]+[/\\])+", "", str(error))
        record = ModelRecord(name=name, status="skipped" if isinstance(error, Skip) else "failed", cause=cause)
        if isinstance(error, JobFailed):
            self.watcher.note(f"{name} failed:\n{error.traceback or error}")
        if name in self.entries:
            self.outcomes[name] = Outcome(record)
        self.dispatchers[name].track.finish(record.status)
        self.dispatchers[name].withdraw()
        return record

    async def _until_deadline(self, trainings: list[Awaitable[None]]) -> None:
        everything = asyncio.ensure_future(together([self._search, *trainings]))
        try:
            while not (await asyncio.wait([everything], timeout=0.2))[0]:
                late = self.budget and time.monotonic() - self.started > DEADLINE_SHARE * self.budget
                if late and any(outcome.oof is not None for outcome in self.outcomes.values()):
                    for name in self._unfinished:
                        self._give_up(name, Skip("the time budget ran out; the same command carries on with it"))
                    return
            everything.result()
        finally:
            everything.cancel()
            await asyncio.gather(everything, return_exceptions=True)

    async def _prepare(self, name: str) -> None:
        entry, dispatcher = self.entries[name], self.dispatchers[name]
        dispatcher.track.stage = "preparing"
        settled = await dispatcher.prepare(entry.default, self.bench.language)
        self._settled[name] = settled
        if self.budget or not self._tuning_file(entry).exists():
            await self._estimate(name, settled)
        dispatcher.track.stage = "waiting"

    async def _estimate(self, name: str, setup: Setup) -> Cost:
        entry, bench = self.entries[name], self.bench
        estimate = await self.dispatchers[name].survey(setup, Training(data=bench.data))
        test_share = self.test_rows / len(bench.folds)
        fits = bench.fold_count * entry.seeds
        sample_share = min(1, entry.sample / len(bench.folds))
        features = {need.folder: need.cost * self._cores(need.device) for need in estimate.features if not need.ready}
        fit = estimate.cost * self._cores(estimate.device)
        trial = fit * min(entry.tuning_folds, bench.fold_count) * sample_share
        if setup.form != "blocks":
            # Each window is then a text of its own, with its own features.
            trial += sum(features.values()) * sample_share
        left = self.dispatchers[name].track.left
        left["folds"], left["predicting"] = estimate.cost * fits, estimate.predict_cost * fits * test_share
        left["test features"] = left.get("features", 0) * test_share
        self._costs[name] = Cost(
            (left["folds"] + left["predicting"]) * self._cores(estimate.device),
            trial,
            {folder: cost * (1 + test_share) for folder, cost in features.items()},
            entry.trials if entry.space else 0,
        )
        self.dispatchers[name].rank = self.dispatchers[name].rank or sum((left["folds"], *features.values()))
        return self._costs[name]

    def _cores(self, device: str) -> int:
        """Jobs on an accelerator run one at a time, so each spends the budget of all the workers."""
        return 1 if device == "cpu" else self.shared.pool.size

    @contextmanager
    def _planned(self) -> Iterator[None]:
        """Apply the budget's plan. An unfinished run keeps its plan; after a finished one, the rest get a turn."""
        if not self.budget:
            yield
            return
        wishes = {f"{name} {self._tuning_file(self.entries[name]).stem}": name for name in self._unfinished}
        path = self.folder / "plans" / f"{self.budget:g}.json"
        plan = Plan.model_validate_json(path.read_bytes()) if path.exists() else Plan()
        if plan.finished or not wishes.keys() <= {*plan.trials, *plan.shortfall}:
            costs = {wish: self._costs[name] for wish, name in wishes.items()}
            plan = make_plan(costs, self.budget, self.shared.pool.size, plan.trials)
            path.parent.mkdir(exist_ok=True)
            write_file(path, plan.model_dump_json())
        for wish, name in wishes.items():
            if wish in plan.trials:
                self.entries[name] = replace(self.entries[name], trials=plan.trials[wish])
            else:
                self._give_up(
                    name, Skip(f"it needs about {plan.shortfall[wish]:.0f} s, more than the time budget has left")
                )
        yield
        write_file(path, plan.model_copy(update={"finished": True}).model_dump_json())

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
            record.cause, record.failed = self._give_up(SEARCH, error).cause, isinstance(error, JobFailed)
        else:
            record.cause = None
            self.dispatchers[SEARCH].track.finish("done")

    def _tuning_file(self, entry: Entry) -> Path:
        bench, metric = self.bench, entry.tuning_metric
        search = (entry.space, entry.trials, entry.tuning_folds, entry.sample, metric and metric_digest(metric))
        code = (model_code(entry.model), core_digest("run/tuning.py", "ensemble/blend.py", "ensemble/metrics.py"))
        return (
            self.folder / "tuning" / f"{digest(code, self._settled[entry.name], search, bench.data, bench.seed)}.json"
        )

    async def _tuned(self, entry: Entry) -> Tuned:
        path, dispatcher = self._tuning_file(entry), self.dispatchers[entry.name]
        if path.exists():
            return Tuned.model_validate_json(path.read_bytes())
        tuned = Tuned(best=self._settled[entry.name])
        if entry.space and entry.trials > 1:
            cost = self._costs.get(entry.name) or await self._estimate(entry.name, tuned.best)
            dispatcher.track.left["tuning"] = cost.trial * entry.trials
            tuned = await tune(entry, self.bench, dispatcher)
            dispatcher.track.left["tuning"] = 0
        path.parent.mkdir(exist_ok=True)
        write_file(path, tuned.model_dump_json())
        return tuned

    async def _train(self, name: str) -> None:
        entry, dispatcher, bench = self.entries[name], self.dispatchers[name], self.bench
        if self.stand_in and name in self.stand_in.search.heirs:
            await asyncio.shield(self._search)
            if self.windows and self.windows.winner:
                entry = entry.with_window(self.windows.winner)
                self._settled[name] = self._settled[name].model_copy(update={"window": self.windows.winner})
        tuned = await self._tuned(entry)
        dispatcher.track.stage = "fitting folds"
        folds, scope = range(bench.fold_count), Training(data=bench.data)
        repeats = [dispatcher.fit_jobs(tuned.best, scope, folds, bench.seed + n, keep=True) for n in range(entry.seeds)]
        jobs = [job for repeat in repeats for job in repeat]
        if missing := sum(not job.out.exists() for job in jobs):
            await self._estimate(name, tuned.best)
            dispatcher.track.left["folds"] *= missing / len(jobs)
        reports = await dispatcher.fit(jobs)
        oof = np.zeros((len(bench.folds), bench.truth.heads.width), np.float32)
        for repeat in repeats:
            for fold, proba in held_out(repeat).items():
                oof[bench.folds == fold] += proba / len(repeats)
        record, test = self._record(entry, tuned, jobs, reports), None
        if self.test_corpus:
            dispatcher.track.stage, dispatcher.track.left["test features"] = "predicting", 0
            test = await dispatcher.predict(tuned.best, record.fits, self.test_corpus, self.folder / "tests")
        self.outcomes[name] = Outcome(record, oof, test)
        dispatcher.track.finish("done")

    def _record(self, entry: Entry, tuned: Tuned, jobs: list[Fit], reports: list[FitReport]) -> ModelRecord:
        usage = Usage()
        for report in reports:
            usage.add(report.usage)
        seconds_a_row = sum(r.seconds_a_row for r in reports) + sum(usage.transforming.values()) / len(self.bench.folds)
        stored = [*(job.out for job in jobs), *(self.folder / "features" / state for state in usage.states.values())]
        stored += [(self.folder / name).parent for name in entry.files]
        usage.add(tuned.usage)
        shared_seconds = sum(usage.fitting.values()) + sum(usage.transforming.values())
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

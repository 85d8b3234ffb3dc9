"""Ask for fits and predictions. What the run folder already holds is not done again."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from atc.data.heads import Heads, Probabilities
from atc.data.texts import Corpus
from atc.errors import Skip
from atc.plugin.model import Model
from atc.plugin.source import code_digest, core_digest, digest
from atc.plugin.state import write_file
from atc.run.jobs import (
    Compute,
    Estimate,
    FeatureNeed,
    Fetch,
    Fit,
    FitReport,
    Job,
    Predict,
    Prepare,
    Rehearse,
    Survey,
    Training,
    Unseen,
)
from atc.run.manifest import Setup
from atc.run.pool import JobFailed, Pool, together
from atc.run.status import Track

# What, besides the plugin, decides a fit.
_FITTING_CODE = (
    "data/folds.py",
    "data/heads.py",
    "data/texts.py",
    "data/words.py",
    "plugin/fitting.py",
    "plugin/model.py",
    "plugin/per_head.py",
    "plugin/state.py",
    "plugin/estimators.py",
    "run/jobs.py",
)


@dataclass
class Shared:
    """What all the models of one command share."""

    pool: Pool
    tasks: dict[str, "asyncio.Task[Any]"] = field(default_factory=dict)
    """Work that several may await: features by their folder, surveys, and the window search."""
    declared: dict[str, tuple["Dispatcher", Compute, FeatureNeed]] = field(default_factory=dict)

    async def close(self) -> None:
        for task in self.tasks.values():
            task.cancel()
        await asyncio.gather(*self.tasks.values(), return_exceptions=True)


class Dispatcher:
    """Sends one model's jobs to the pool."""

    def __init__(self, shared: Shared, model: type[Model], track: Track) -> None:
        self.shared = shared
        self.model = model
        self.track = track
        self.folder = shared.pool.site.folder
        self._plugin_code = code_digest(model, shared.pool.site.classes)
        self.code = digest(self._plugin_code, core_digest(*_FITTING_CODE))
        self.rank = 0.0
        """Models of lower rank get the cores first, so that cheap ones finish early."""
        # A survey may time the GPU, and only a host that has one can tell that the model would use it.
        self._may_use_gpu = model.defines("choose_device") or model.defines("features")
        self._surveys: dict[str, asyncio.Task[Estimate]] = {}

    async def _run(
        self, job: Job, stage: str = "", cost: float = 0, device: str = "cpu", rank: float | None = None
    ) -> dict[str, Any]:
        runtime = "" if isinstance(job, Prepare | Fetch) else self.model.runtime
        priority = -1 if not stage else self.rank if rank is None else rank
        with self.track.job(stage, cost, getattr(job, "threads", 1)) as progress:
            return await self.shared.pool.run(job, runtime, priority, device, progress)

    async def prepare(self, setup: Setup, language: str) -> Setup:
        """Let the plugin fetch what it needs and settle its parameters."""
        if not self.model.requires and not self.model.defines("prepare"):
            return setup
        return setup.model_copy(update={"params": await self._run(Prepare(setup=setup, language=language))})

    async def fetch(self, setup: Setup) -> bool:
        """Whether the plugin had to download something."""
        return self.model.defines("fetch") and (await self._run(Fetch(setup=setup)))["downloaded"]

    async def rehearse(self, setup: Setup, scope: Training, size: int) -> float:
        """The seconds that one fold takes, by a timed sample."""
        folds = self.batches(setup, range(scope.scheme.parts))[0]
        job = Rehearse(setup=setup, scope=scope, folds=folds, size=size)
        return float((await self._run(job, device=(await self.survey(setup, scope)).device))["seconds"] / len(folds))

    async def survey(self, setup: Setup, scope: Training | Unseen) -> Estimate:
        """What a fit costs and which features it needs."""

        async def ask() -> Estimate:
            device = "cuda" if self._may_use_gpu and self.shared.pool.has_gpus else "cpu"
            estimate = Estimate(**await self._run(Survey(setup=setup, scope=scope), device=device))
            self._may_use_gpu = {estimate.device, *(need.device for need in estimate.features)} != {"cpu"}
            return estimate

        key = digest(setup, scope)
        if key not in self._surveys:
            self._surveys[key] = self.shared.tasks[f"{id(self)}-{key}"] = asyncio.create_task(ask())
        return await asyncio.shield(self._surveys[key])

    def withdraw(self) -> None:
        """This model will not run, so nobody should compute its features for their own sake."""
        shared = self.shared
        shared.declared = {k: v for k, v in shared.declared.items() if v[0] is not self or k in shared.tasks}

    def is_paid(self, need: FeatureNeed) -> bool:
        """Whether a feature is there, or another model is seeing to it."""
        return need.folder in self.shared.declared or (self.shared.pool.site.cache / need.folder).exists()

    def declare(self, setup: Setup, scope: Training | Unseen, estimate: Estimate) -> None:
        for index, need in enumerate(estimate.features):
            if not self.is_paid(need):
                threads = self.shared.pool.width(need.device) if need.parallel else 1
                job = Compute(setup=setup, scope=scope, index=index, threads=threads)
                self.shared.declared[need.folder] = (self, job, need)
                self.track.left["features"] = self.track.left.get("features", 0) + need.cost

    async def _computed(self, folder: str) -> None:
        if folder in self.shared.declared:
            if folder not in self.shared.tasks:
                owner, job, need = self.shared.declared[folder]
                self.shared.tasks[folder] = asyncio.create_task(
                    owner._run(job, "features", need.cost, need.device, self.rank)
                )
            await asyncio.shield(self.shared.tasks[folder])

    async def _ready(self, setup: Setup, scope: Training | Unseen) -> Estimate:
        estimate = await self.survey(setup, scope)
        self.declare(setup, scope, estimate)
        for need in (need for need in estimate.features if not need.ready):
            for folder in need.reuses:
                with suppress(JobFailed, Skip):
                    await self._computed(folder)
            await self._computed(need.folder)
        return estimate

    def batches(self, setup: Setup, folds: Sequence[int]) -> list[list[int]]:
        """The folds of each job."""
        most = 1
        if self.model.fits_folds_together():
            most = self.model.folds_a_job(
                self.model.Params.model_validate(setup.params), Heads(self.shared.pool.site.heads)
            )
        return [list(folds[start : start + most]) for start in range(0, len(folds), most)]

    def fit_jobs(self, setup: Setup, scope: Training, folds: Sequence[int], seed: int, *, keep: bool) -> list[Fit]:
        place = self.folder / ("fits" if keep else "trials")
        return [
            Fit(
                setup=setup,
                scope=scope,
                folds=batch,
                seed=seed,
                keep=keep,
                code=self._plugin_code,
                out=place / f"{setup.plugin}-{digest(self.code, setup, scope, batch, seed)}",
            )
            for batch in self.batches(setup, folds)
        ]

    async def fit(self, jobs: Sequence[Fit]) -> list[FitReport]:
        async def one(job: Fit) -> FitReport:
            if not job.out.exists():
                estimate = await self._ready(job.setup, job.scope)
                stage = "folds" if job.keep else "tuning"
                done = await self._run(job, stage, estimate.cost * len(job.folds), estimate.device)
                # Features that were computed on first use say nothing about how slow the next folds will be.
                self.track.spent = max(0, self.track.spent - done["feature_seconds"])
            return FitReport.read(job.out)

        return await together(map(one, jobs))

    async def predict(self, setup: Setup, fits: Sequence[str], corpus: Path, out: Path) -> Probabilities:
        """The mean probabilities of the fits for a stored corpus, whose file is named for its content."""

        async def one(fit: str) -> Probabilities:
            job = Predict(setup=setup, scope=Unseen(corpus=corpus, fit=fit), out=out / digest(fit, corpus.name))
            if not job.out.exists():
                estimate = await self._ready(setup, Unseen(corpus=corpus, fit=fits[0]))
                await self._run(job, "predicting", cost, estimate.device)
            return np.asarray(np.load(job.out / "proba.npy"))

        cost = self.track.left.get("predicting", 0) / len(fits)
        return np.asarray(np.mean(await together(map(one, fits)), 0, np.float64), np.float32)


def held_out(jobs: Sequence[Fit]) -> dict[int, Probabilities]:
    """Finished fits' probabilities for their held-out rows, by fold."""
    return {fold: np.load(job.out / f"{fold}.npy") for job in jobs for fold in job.folds}


def keep_corpus(place: Path, corpus: Corpus) -> Path:
    """Store new text where workers can read it."""
    path = place / f"{corpus.digest[:20]}.json"
    place.mkdir(parents=True, exist_ok=True)
    write_file(path, corpus.to_json())
    return path

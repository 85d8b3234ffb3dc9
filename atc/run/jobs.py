"""The units of work that a worker does. Each travels as one line of JSON."""

import importlib.util
import json
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from atc.data.folds import sample_rows, split
from atc.data.heads import Head, Heads, Labels
from atc.data.texts import Corpus, Rows, Texts, Window
from atc.errors import AtcError, Skip
from atc.plugin.discovery import Registry, discover
from atc.plugin.features import FeatureStore, Usage
from atc.plugin.fitting import fit_splits
from atc.plugin.model import Model, checked_predict
from atc.plugin.source import code_digest
from atc.plugin.state import building, load_state
from atc.run.manifest import Setup


class Site(BaseModel, frozen=True):
    """Where and how the jobs of one command run."""

    folder: Path
    cache: Path
    plugin_files: tuple[Path, ...]
    heads: tuple[Head, ...]
    device: str
    cap_bytes: float


class Training(BaseModel, frozen=True):
    """The labelled rows stored under `data/`, or a sample of them."""

    data: str
    sample: int | None = None
    seed: int = 0


class Unseen(BaseModel, frozen=True):
    """New text, and the fit whose features apply to it."""

    corpus: Path
    fit: str


class FitReport(BaseModel):
    """`fit.json`. `seconds` leaves out shared features, which `usage` lists."""

    folds: list[int]
    seconds: float
    seconds_a_row: float
    origin: str
    usage: Usage

    @classmethod
    def read(cls, folder: Path) -> "FitReport":
        return cls.model_validate_json((folder / "fit.json").read_bytes())


class FeatureNeed(BaseModel):
    identity: str
    folder: str
    ready: bool
    parallel: bool
    device: str
    cost: float
    reuses: list[str]


class Estimate(BaseModel):
    device: str
    cost: float
    features: list[FeatureNeed]

    @property
    def predict_cost(self) -> float:
        """Predicting rows costs a rough share of training on them."""
        return 0.2 * self.cost


@dataclass(frozen=True)
class _Rows:
    texts: Texts
    store: FeatureStore
    labels: Labels
    folds: Rows


@cache
def _registry(files: tuple[Path, ...]) -> Registry:
    return discover(files)


@lru_cache(maxsize=2)
def read_corpus(path: Path) -> Corpus:
    return Corpus(**json.loads(path.read_bytes()))


@lru_cache(maxsize=4)
def _rendered(corpus: Corpus, rows: bytes, form: Any, window: Window) -> Corpus:
    no_features: Any = None
    return Texts(corpus, np.frombuffer(rows, np.int64), window, no_features).rendered(form)


class _Job(BaseModel):
    setup: Setup

    def kind(self, site: Site) -> type[Model]:
        return _registry(site.plugin_files).model(self.setup.plugin)

    def params(self, site: Site) -> Any:
        return self.kind(site).Params.model_validate(self.setup.params, context={"root": site.folder})


class _TextJob(_Job):
    scope: Training | Unseen
    threads: int = 1

    def open(self, site: Site) -> _Rows:
        setup, scope = self.setup, self.scope
        if isinstance(scope, Training):
            folder = site.folder / "data" / scope.data
            corpus, stored = read_corpus(folder / "corpus.json"), load_state(folder)
            kept = sample_rows(stored["groups"], stored["folds"], scope.sample or len(corpus), scope.seed)
            rows, labels, folds = stored["rows"][kept], stored["labels"][kept], stored["folds"][kept]
        else:
            corpus = read_corpus(scope.corpus)
            rows = labels = folds = np.arange(len(corpus))
        window = setup.window
        if setup.form != "blocks":
            corpus = _rendered(corpus, rows.tobytes(), setup.form, window)
            rows, window = np.arange(len(rows)), Window()
        store = FeatureStore(site.folder / "features", site.cache, corpus.digest, corpus)
        store.threads, store.device, store.cap_bytes = self.threads, site.device, site.cap_bytes
        if isinstance(scope, Unseen):
            report = FitReport.read(site.folder / "fits" / scope.fit)
            store.origin, store.train, store.states = report.origin, None, report.usage.states
        return _Rows(store.texts(corpus, window)[rows], store, labels, folds)


class Prepare(_Job):
    job: Literal["prepare"] = "prepare"
    language: str

    def execute(self, site: Site) -> dict[str, Any]:
        kind, params = self.kind(site), self.params(site)
        if missing := [module for module in kind.requires if importlib.util.find_spec(module) is None]:
            raise Skip(f"it needs the module {' and '.join(missing)}, which is not installed")
        settled = kind.Params.model_validate({**dict(params), **kind.prepare(params, self.language)})
        return settled.model_dump(mode="json")


class Survey(_TextJob):
    job: Literal["survey"] = "survey"

    def execute(self, site: Site) -> dict[str, Any]:
        kind, params, rows = self.kind(site), self.params(site), self.open(site)
        device = kind.choose_device(site.device)
        corpus = rows.texts.corpus
        needs = [
            FeatureNeed(
                identity=feature.identity,
                folder=(folder := rows.store.values_folder(feature, corpus)).name,
                ready=folder.exists(),
                parallel=feature.parallel,
                device=feature.choose_device(site.device),
                cost=feature.cost(rows.store.texts(corpus, Window()), site.device),
                reuses=[rows.store.values_folder(other, corpus).name for other in feature.reuses()],
            )
            for feature in kind.features(params)
        ]
        return Estimate(
            device=device, cost=kind.cost(params, rows.texts, Heads(site.heads), device), features=needs
        ).model_dump()


class Compute(_TextJob):
    job: Literal["compute"] = "compute"
    index: int

    def execute(self, site: Site) -> dict[str, Any]:
        self.open(site).texts.feature(self.kind(site).features(self.params(site))[self.index])
        return {}


class Fit(_TextJob):
    """Fit some folds and predict their held-out rows. With `keep`, the models are saved too."""

    job: Literal["fit"] = "fit"
    folds: list[int]
    seed: int
    keep: bool
    code: str
    out: Path

    def execute(self, site: Site) -> dict[str, Any]:
        kind, params, rows = self.kind(site), self.params(site), self.open(site)
        if code_digest(kind) != self.code:
            raise OSError("its source changed during the run; run again")
        started = time.perf_counter()

        def clock() -> float:
            return time.perf_counter() - started - rows.store.seconds

        count = int(rows.folds.max()) + 1
        splits = [split(rows.folds, count, fold, stops_early=kind.stops_early) for fold in self.folds]
        seeds = [(self.seed * 1009 + fold) % 2**31 for fold in self.folds]
        models = [kind(params, Heads(site.heads), seed, site.device) for seed in seeds]
        fit_splits(models, rows.texts, rows.labels, splits)
        with building(self.out) as partial:
            seconds_a_row = 0.0
            for fold, model, (_, _, held) in zip(self.folds, models, splits, strict=True):
                before = clock()
                np.save(partial / f"{fold}.npy", checked_predict(model, rows.texts[held]))
                seconds_a_row += (clock() - before) / len(held)
                if self.keep:
                    (partial / str(fold)).mkdir()
                    model.save(partial / str(fold))
            store = rows.store
            report = FitReport(
                folds=self.folds, seconds=clock(), seconds_a_row=seconds_a_row, origin=store.origin, usage=store.usage
            )
            (partial / "fit.json").write_text(report.model_dump_json(), "utf-8")
        return {}


class Predict(_TextJob):
    """The mean probabilities of a fit's saved models."""

    job: Literal["predict"] = "predict"
    scope: Unseen
    out: Path

    def execute(self, site: Site) -> dict[str, Any]:
        kind, params, texts = self.kind(site), self.params(site), self.open(site).texts
        folder = site.folder / "fits" / self.scope.fit
        folds = FitReport.read(folder).folds
        total = np.zeros((len(texts), Heads(site.heads).width))
        for fold in folds:
            if not (folder / str(fold)).is_dir():
                raise AtcError(f"{folder / str(fold)} is missing from the run.")
            model = kind(params, Heads(site.heads), device=site.device)
            model.load(folder / str(fold))
            total += checked_predict(model, texts)
        with building(self.out) as partial:
            np.save(partial / "proba.npy", (total / len(folds)).astype(np.float32))
        return {}


Job = Prepare | Survey | Compute | Fit | Predict


class Order(BaseModel):
    site: Site
    job: Annotated[Job, Field(discriminator="job")]

"""The units of work that a worker does. Each travels as one line of JSON."""

import importlib.util
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from atc.data.folds import Scheme, sample_rows
from atc.data.heads import Head, Heads, Labels
from atc.data.texts import Corpus, Rows, Texts, Window
from atc.errors import AtcError, Skip
from atc.plugin.discovery import Registry, discover, unpack_classes
from atc.plugin.fitting import fit_splits
from atc.plugin.model import Model, checked_predict
from atc.plugin.params import borrowed
from atc.plugin.seals import sealed, whole
from atc.plugin.settling import settled_params
from atc.plugin.source import CORE, code_digest, core_digest
from atc.plugin.state import load_state
from atc.plugin.store import FeatureStore, Usage
from atc.run.manifest import Setup


class Site(BaseModel, frozen=True):
    """Where and how the jobs of one command run."""

    folder: Path
    cache: Path
    plugin_files: tuple[Path, ...]
    heads: tuple[Head, ...]
    device: str
    cap_bytes: float
    classes: str = ""
    borrowed: dict[str, str] = {}
    on_cluster: bool = False


class Training(BaseModel, frozen=True):
    """The labelled rows stored under `data/`, or a sample of them."""

    data: str
    scheme: Scheme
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
    keywords: list[dict[str, list[str]]] = []
    doubted: list[tuple[int, int]] = []

    @classmethod
    def read(cls, folder: Path) -> "FitReport":
        return cls.model_validate_json((whole(folder) / "fit.json").read_bytes())


def saved_models(kind: type[Model], params: Any, heads: Heads, device: str, fit: Path) -> Iterator[Model]:
    for fold in FitReport.read(fit).folds:
        if not (fit / str(fold)).is_dir():
            raise AtcError(f"{fit / str(fold)} is missing from the run.")
        model = kind(params, heads, device=device)
        model.load(fit / str(fold))
        yield model


class FeatureNeed(BaseModel):
    identity: str
    folder: str
    ready: bool
    parallel: bool
    device: str
    cost: float
    reuses: list[str]


class Estimate(BaseModel):
    """Core-seconds to train on nine tenths of the rows, and to predict all of them."""

    device: str
    cost: float
    predict_cost: float
    features: list[FeatureNeed]


@dataclass(frozen=True)
class _Rows:
    texts: Texts
    store: FeatureStore
    labels: Labels
    folds: Rows
    origins: Rows
    """The row of the stored corpus that each row of `texts.corpus` stands for."""


@cache
def _registry(files: tuple[Path, ...], classes: str) -> Registry:
    return discover([*files, *unpack_classes(classes)])


@lru_cache(maxsize=2)
def read_corpus(path: Path) -> Corpus:
    return Corpus.from_json(path.read_bytes())


@lru_cache(maxsize=4)
def _rendered(corpus: Corpus, rows: bytes, form: Any, window: Window) -> Corpus:
    no_features: Any = None
    return Texts(corpus, np.frombuffer(rows, np.int64), window, no_features).rendered(form)


def own_digest() -> str:
    return core_digest(*sorted(file.relative_to(CORE).as_posix() for file in CORE.rglob("*.py")))


class Inspect(BaseModel):
    """Which code a worker has."""

    job: Literal["inspect"] = "inspect"
    plugins: list[str]

    def execute(self, site: Site) -> dict[str, Any]:
        registry = _registry(site.plugin_files, site.classes)
        models = {name: registry.models[name] for name in self.plugins if name in registry.models}
        return {
            "atc": own_digest(),
            "plugins": {name: code_digest(model, site.classes) for name, model in models.items()},
            "broken": "".join(f"; {package} did not load: {cause}" for package, cause in registry.broken.items()),
        }


class _Job(BaseModel):
    setup: Setup

    def kind(self, site: Site) -> type[Model]:
        return _registry(site.plugin_files, site.classes).model(self.setup.plugin)

    def params(self, site: Site) -> Any:
        borrowed.update(site.borrowed)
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
        window, origins = setup.window, np.arange(len(corpus))
        if setup.form != "blocks":
            corpus = _rendered(corpus, rows.tobytes(), setup.form, window)
            rows, window, origins = np.arange(len(rows)), Window(), rows
        store = FeatureStore(site.folder / "features", site.cache, corpus.digest, corpus)
        store.threads, store.device, store.cap_bytes = self.threads, site.device, site.cap_bytes
        store.carried = site.classes
        if isinstance(scope, Unseen):
            report = FitReport.read(site.folder / "fits" / scope.fit)
            store.origin, store.train, store.states = report.origin, None, report.usage.states
        return _Rows(store.texts(corpus, window)[rows], store, labels, folds, origins)


class Prepare(_Job):
    job: Literal["prepare"] = "prepare"
    language: str

    def execute(self, site: Site) -> dict[str, Any]:
        kind, params = self.kind(site), self.params(site)
        if missing := [module for module in kind.requires if importlib.util.find_spec(module) is None]:
            raise Skip(f"it needs the module {' and '.join(missing)}, which is not installed")
        return dict(settled_params(kind, dict(params), self.language).model_dump(mode="json"))


class Fetch(_Job):
    job: Literal["fetch"] = "fetch"

    def execute(self, site: Site) -> dict[str, Any]:
        return {"downloaded": bool(self.kind(site).fetch(self.params(site)))}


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
        given = (params, rows.texts, Heads(site.heads), device)
        costs = {"cost": kind.cost(*given), "predict_cost": kind.predict_cost(*given)}
        return Estimate(device=device, features=needs, **costs).model_dump()


class Compute(_TextJob):
    job: Literal["compute"] = "compute"
    index: int

    def execute(self, site: Site) -> dict[str, Any]:
        self.open(site).texts.feature(self.kind(site).features(self.params(site))[self.index])
        return {}


class _FoldsJob(_TextJob):
    scope: Training
    folds: list[int]
    seed: int = 0

    def fitted(self, site: Site, rows: _Rows, kept: Rows) -> list[tuple[Model, Texts]]:
        """Each fold's model, trained on those of its rows that are `kept`, and its held-out rows."""
        kind, texts = self.kind(site), rows.texts[kept]
        splits = [self.scope.scheme.split(rows.folds[kept], fold, stops_early=kind.stops_early) for fold in self.folds]
        seeds = [(self.seed * 1009 + fold) % 2**31 for fold in self.folds]
        models = [kind(self.params(site), Heads(site.heads), seed, site.device) for seed in seeds]
        fit_splits(models, texts, rows.labels[kept], splits)
        return [(model, texts[split.held]) for model, split in zip(models, splits, strict=True)]


class Rehearse(_FoldsJob):
    """Time a fit on two samples, and extend the line through them to all the rows."""

    job: Literal["rehearse"] = "rehearse"
    size: int

    def execute(self, site: Site) -> dict[str, Any]:
        rows, sizes, seconds = self.open(site), [], []
        # The first of three pays for imports and features.
        for size in (self.size // 4, self.size // 4, self.size):
            kept = sample_rows(np.arange(len(rows.folds)), rows.folds, size, 0)
            started = time.perf_counter()
            for model, held in self.fitted(site, rows, kept):
                model.predict(held)
            sizes.append(len(kept))
            seconds.append(time.perf_counter() - started)
        slope = max(0, seconds[2] - min(seconds[:2])) / max(1, sizes[2] - sizes[1])
        return {"seconds": seconds[2] + slope * (len(rows.folds) - sizes[2])}


class Fit(_FoldsJob):
    """Fit some folds and predict their held-out rows. With `keep`, the models are saved too."""

    job: Literal["fit"] = "fit"
    keep: bool
    code: str
    out: Path

    def execute(self, site: Site) -> dict[str, Any]:
        rows = self.open(site)
        if code_digest(self.kind(site), site.classes) != self.code:
            raise OSError("its source or a library changed after atc had read it; run again, in a new Python process")
        started = time.perf_counter()

        def clock() -> float:
            return time.perf_counter() - started - rows.store.seconds

        fitted = self.fitted(site, rows, np.arange(len(rows.folds)))
        with sealed(self.out) as partial:
            seconds_a_row = 0.0
            for fold, (model, held) in zip(self.folds, fitted, strict=True):
                before = clock()
                np.save(partial / f"{fold}.npy", checked_predict(model, held))
                seconds_a_row += (clock() - before) / len(held)
                if self.keep:
                    (partial / str(fold)).mkdir()
                    model.save(partial / str(fold))
            report = FitReport(
                folds=self.folds,
                seconds=clock(),
                seconds_a_row=seconds_a_row,
                origin=rows.store.origin,
                usage=rows.store.usage,
                keywords=[dict(model.keywords) for model, _ in fitted if model.keywords],
                doubted=[(int(rows.origins[row]), head) for model, _ in fitted for row, head in model.doubted],
            )
            (partial / "fit.json").write_text(report.model_dump_json(), "utf-8")
        return {"feature_seconds": rows.store.seconds}


class Predict(_TextJob):
    """The mean probabilities of a fit's saved models."""

    job: Literal["predict"] = "predict"
    scope: Unseen
    out: Path

    def execute(self, site: Site) -> dict[str, Any]:
        texts, folder = self.open(site).texts, site.folder / "fits" / self.scope.fit
        models = saved_models(self.kind(site), self.params(site), Heads(site.heads), site.device, folder)
        total = np.zeros((len(texts), Heads(site.heads).width))
        for model in models:
            total += checked_predict(model, texts)
        with sealed(self.out) as partial:
            np.save(partial / "proba.npy", (total / len(FitReport.read(folder).folds)).astype(np.float32))
        return {}


Job = Inspect | Prepare | Fetch | Survey | Compute | Rehearse | Fit | Predict


class Order(BaseModel):
    site: Site
    job: Annotated[Job, Field(discriminator="job")]

    def execute(self) -> dict[str, Any]:
        if self.site.on_cluster and isinstance(self.job, Compute | Fit | Predict):
            # The download that the runner asked for went to one machine only.
            Fetch(setup=self.job.setup).execute(self.site)
        return self.job.execute(self.site)

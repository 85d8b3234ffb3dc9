"""Predict new rows with a finished run, through the same jobs that predicted its test rows."""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.dataset import Dataset, build_dataset, expected_columns
from atc.data.heads import Heads, Labels, Probabilities
from atc.data.table import read_table
from atc.data.texts import Corpus
from atc.ensemble.thresholds import decide
from atc.errors import AtcError, suggest
from atc.plugin.discovery import discover
from atc.run.dispatch import Dispatcher, Shared, keep_corpus
from atc.run.folder import RunFolder
from atc.run.jobs import Site, Unseen
from atc.run.manifest import ModelRecord
from atc.run.pool import JobFailed, Pool, default_workers, together
from atc.run.status import Track, Watcher, watching

_NO_LIMIT = 1e15


@dataclass(frozen=True)
class Prediction:
    """In corpus order."""

    proba: Probabilities
    predicted: Labels


class Predictor:
    """`model` is a row of the leaderboard. Plugin files run only if `plugins` names them."""

    def __init__(self, run: Path, model: str = "stack", plugins: Sequence[Path] = ()) -> None:
        self.folder = RunFolder(run)
        self.manifest = manifest = self.folder.manifest()
        self.heads = Heads(manifest.heads)
        self.registry = discover(plugins)
        self._plugins = tuple(file.resolve() for file in plugins)
        if manifest.ensemble is None:
            raise AtcError(f"No model of {run} finished training, so it cannot predict. See its leaderboard.")
        if model not in (names := ["stack", *manifest.members]):
            raise AtcError(f'The run has no trained model "{model}".\n{suggest(model, names, "Models")}')
        self._model = model
        shares = zip(manifest.members, manifest.ensemble.blend.shares, strict=True)
        needed = [name for name, share in shares if share] if model == "stack" else [model]
        self._records = [manifest.record(name) for name in needed]
        for record in self._records:
            if record.setup and record.plugin_file and record.setup.plugin not in self.registry.models:
                raise AtcError(
                    f"{record.name} comes from the plugin file {record.plugin_file}, and atc never runs a run "
                    f"folder's code unasked. If you trust it, add --plugin {run / 'plugins' / record.plugin_file}"
                )

    def read(self, path: Path, watcher: Watcher, **where: str | None) -> Dataset:
        """Read a table with the run's columns. `where` takes `member`, `sheet` and `encoding`."""
        table = read_table(path, expected_columns(self.manifest.columns), **where)
        watcher.note(f"{table.described}: {len(table.rows):,} rows")
        return build_dataset(table, self.manifest.columns, self.manifest.context, self.manifest.language)

    def predict(self, corpus: Corpus, watcher: Watcher, workers: int | None = None, device: str = "auto") -> Prediction:
        manifest = self.manifest
        imported = [r.name for r in manifest.models if r.scores and r.scores.weight is not None and not r.setup]
        if imported and self._model == "stack":
            watcher.note(f"{', '.join(imported)} cannot predict new rows, so a stack of the other models is used.")
        with tempfile.TemporaryDirectory(prefix="atc-") as scratch:
            site = Site(
                folder=self.folder.path.resolve(),
                cache=Path(scratch),
                plugin_files=self._plugins,
                heads=self.heads,
                device=device,
                cap_bytes=_NO_LIMIT,
            )
            pool = Pool(site, workers or default_workers(), _NO_LIMIT, watcher.note)
            by_model = asyncio.run(self._predict_members(Shared(pool), keep_corpus(site.cache, corpus), watcher))
        if self._model == "stack" and manifest.ensemble:
            unused = np.ones((len(corpus), self.heads.width), np.float32)
            members = np.stack([by_model.get(name, unused) for name in manifest.members])
            proba, thresholds = (manifest.ensemble.blend.apply(self.heads, members), manifest.ensemble.thresholds)
        else:
            scores = self._records[0].scores
            assert scores
            proba, thresholds = by_model[self._model], scores.thresholds
        return Prediction(proba, decide(self.heads, proba, thresholds))

    async def _predict_members(self, shared: Shared, corpus: Path, watcher: Watcher) -> dict[str, Probabilities]:
        tracks = {record.name: Track(stage="predicting") for record in self._records}
        surveyed = asyncio.Barrier(max(1, len(tracks)))

        async def one(record: ModelRecord) -> Probabilities:
            assert record.setup
            track = tracks[record.name]
            try:
                dispatcher = Dispatcher(shared, self.registry.model(record.setup.plugin), track)
                await dispatcher.prepare(record.setup, self.manifest.language)
                estimate = await dispatcher.survey(record.setup, Unseen(corpus=corpus, fit=record.fits[0]))
                track.left["predicting"] = estimate.predict_cost * self.manifest.folds
                # Shared features are ordered only once every model has declared its own.
                await surveyed.wait()
                proba = await dispatcher.predict(record.setup, record.fits, corpus, corpus.parent / "proba")
            except AtcError as error:
                cause = error.traceback if isinstance(error, JobFailed) and error.traceback else error
                raise AtcError(f"{record.name} cannot predict: {cause}") from None
            track.finish("done")
            return proba

        try:
            async with watching(watcher.show, tracks, time.monotonic(), shared.pool.size):
                return dict(zip(tracks, await together(map(one, self._records)), strict=True))
        finally:
            await shared.close()

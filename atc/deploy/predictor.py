"""Predict new rows with a finished run, in this process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from atc.data.dataset import Dataset, Reading, build_dataset
from atc.data.heads import Heads, Labels, Probabilities
from atc.data.readers import read_table
from atc.data.table import Table
from atc.data.texts import Corpus, Texts
from atc.deploy.members import Member
from atc.ensemble.decisions import Rule
from atc.ensemble.trust import PRECISIONS
from atc.errors import AtcError, Skip, suggest
from atc.plugin.discovery import Plugin, discover
from atc.plugin.model import checked_predict
from atc.run.folder import RunFolder
from atc.run.pool import default_workers

# Bounds the features that are in memory at once.
_CHUNK_CHARACTERS = 500_000
_ROW_CHARACTERS = 40


@dataclass(frozen=True)
class Prediction:
    """In corpus order."""

    proba: Probabilities
    predicted: Labels


class Predictor:
    """`model` is a row of the leaderboard. Plugin files run only if `plugins` names them."""

    def __init__(
        self,
        run: Path,
        model: str = "stack",
        plugins: Sequence[Plugin] = (),
        workers: int | None = None,
        device: str = "auto",
    ) -> None:
        self.folder = RunFolder(run)
        self.manifest = manifest = self.folder.manifest()
        self.heads = Heads(manifest.heads)
        if manifest.ensemble is None:
            causes = "".join(f"\n{r.name}: {r.cause}" for r in manifest.models if r.cause and r.name != "stack")
            raise AtcError(f"No model of {run} finished training, so it cannot predict.{causes}")
        if model not in (names := ["stack", *manifest.members]):
            if any(record.name == model and record.scores for record in manifest.models):
                raise AtcError(
                    f'"{model}" is on the leaderboard, but cannot predict new rows. '
                    f"Only `stack` and the trained models predict: {', '.join(names)}"
                )
            raise AtcError(f'The run has no trained model "{model}".\n{suggest(model, names, "Models")}')
        self.model, self._ensemble = model, manifest.ensemble
        shares = zip(manifest.members, manifest.ensemble.blend.shares, strict=True)
        needed = [name for name, share in shares if share] if model == "stack" else [model]
        registry = discover(plugins)
        self.members = [Member(self.folder, manifest.record(name), self.heads, registry, device) for name in needed]
        self._rule: Rule = (model != "stack" and manifest.record(model).scores) or manifest.ensemble
        self._threads = workers or default_workers()
        self._lock = threading.Lock()

    @property
    def notices(self) -> list[str]:
        imported = [r.name for r in self.manifest.models if r.scores and r.scores.weight is not None and not r.setup]
        notice = f"{', '.join(imported)} cannot predict new rows, so a stack of the other models is used."
        return [notice] * bool(imported and self.model == "stack")

    def read(self, path: Path, **where: Any) -> Dataset:
        """Read a table with the run's columns. `where` takes `member`, `sheet` and `encoding`."""
        columns = self.manifest.columns
        return self.dataset(read_table(path, columns.names, bare=columns.bare, **where))

    def dataset(self, table: Table) -> Dataset:
        return build_dataset(table, Reading(*(getattr(self.manifest, name) for name in Reading._fields)))

    def cutoffs(self, percent: float) -> list[float]:
        """For each label column, the least confidence at which that share of the answers is right."""
        percent *= 100 if percent < 1 else 1
        if self.manifest.trust is None or self.model != "stack" or self.notices:
            raise AtcError("Abstaining needs the leaderboard's own stack, from a run of format 2 or later.")
        for level in self.manifest.trust.abstention:
            if abs(level.percent - percent) < 1e-6:
                return level.cutoffs
        raise AtcError(f"The precision to answer at is one of {', '.join(map(str, PRECISIONS))} percent.")

    def predict(self, corpus: Corpus, progress: Callable[[float], None] = lambda _: None) -> Prediction:
        proba = np.empty((len(corpus), self.heads.width), np.float32)
        with self._lock, threadpool_limits(1), ThreadPoolExecutor(self._threads) as threads:
            for rows in _chunks(corpus):
                proba[rows.start : rows.stop] = self._probabilities(corpus.select(rows), threads)
                progress(rows.stop / len(corpus))
        return Prediction(proba, self._rule.decide(self.heads, proba))

    def texts(self, corpus: Corpus) -> list[Texts]:
        """What each member reads, with its declared features computed; those that others can reuse go first."""
        shared: dict[Any, Any] = {}
        views = [member.texts(corpus, shared, self._threads) for member in self.members]
        needs = []
        for member, texts in zip(self.members, views, strict=True):
            with member.blamed():
                needs += [(member, texts, feature) for feature in member.features]
        for member, texts, feature in sorted(needs, key=lambda need: bool(need[2].reuses())):
            with member.blamed():
                try:
                    texts.feature(feature)
                except Skip as reason:
                    raise self._without_recipe(reason) from None
        return views

    def _without_recipe(self, reason: Skip) -> AtcError:
        """A model that lacks a parse points to the recipe, which is of no help once the run is trained."""
        cause, _, remedy = str(reason).partition("; ")
        if "data.parse" not in remedy:
            return reason
        column = self.manifest.columns.parse
        given = f'Give the parse in a column "{column}" (to `atc explain`, with --parse), or install'
        return AtcError(
            f"{cause}.\n{given if column else 'Install'} the extra `parse` and a spaCy model, "
            "or choose another model with --model."
        )

    def _probabilities(self, corpus: Corpus, threads: ThreadPoolExecutor) -> Probabilities:
        by_model = {}
        for member, texts in zip(self.members, self.texts(corpus), strict=True):
            with member.blamed():
                folds = (threads.map if member.on_cpu else map)(partial(checked_predict, texts=texts), member.models)
                total = sum(folds, np.zeros((len(corpus), self.heads.width)))
            by_model[member.name] = (total / len(member.models)).astype(np.float32)
        if self.model != "stack":
            return by_model[self.model]
        unused = np.ones((len(corpus), self.heads.width), np.float32)
        return self._ensemble.apply(
            self.heads, np.stack([by_model.get(name, unused) for name in self.manifest.members])
        )


def _chunks(corpus: Corpus) -> Iterator[range]:
    """Consecutive rows, in whole dialogues."""
    sizes = np.cumsum([_ROW_CHARACTERS + len(text) for text in corpus.text])
    start = 0
    while start < len(corpus):
        last = min(len(corpus) - 1, int(np.searchsorted(sizes, sizes[start] + _CHUNK_CHARACTERS)))
        yield range(start, stop := int(corpus.bounds[1][last]))
        start = stop

"""Predict new rows with a finished run or a bundle, in this process."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from atc.data.dataset import Dataset, Reading, build_dataset
from atc.data.heads import Heads, Labels, Probabilities
from atc.data.readers import read_table
from atc.data.table import Table
from atc.data.texts import Corpus, Rows, Texts
from atc.deploy.members import Member
from atc.ensemble.decisions import Rule
from atc.ensemble.trust import PRECISIONS
from atc.errors import AtcError, suggest
from atc.plugin.discovery import Plugin, discover
from atc.run import bundle
from atc.run.folder import RunFolder
from atc.run.pool import default_workers

# Bounds the features that are in memory at once.
_CHUNK_CHARACTERS = 500_000
_ROW_CHARACTERS = 40
_limiting = threading.RLock()


@dataclass(frozen=True)
class Prediction:
    """In corpus order."""

    proba: Probabilities
    predicted: Labels

    def __getitem__(self, rows: slice | Rows) -> "Prediction":
        return Prediction(self.proba[rows], self.predicted[rows])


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
        if self.folder.is_bundle:
            bundle.verify(run)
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
        records = [*map(manifest.record, needed)]
        registry = discover(plugins, {r.setup.plugin for r in records if r.setup and not r.plugin_file})
        self.kept: dict[Any, Any] = {}
        self.members = [Member(self.folder, record, manifest, registry, device, self.kept) for record in records]
        self._rule: Rule = (model != "stack" and manifest.record(model).scores) or manifest.ensemble
        self.threads = workers or default_workers()
        self._lock = threading.RLock()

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
        if self.folder.is_bundle and self.members[0].record.scores is None:
            raise AtcError("A student has no cutoffs to abstain at. Export the stack itself, without --distill.")
        if self.manifest.trust is None or self.model != "stack" or self.notices:
            raise AtcError("Abstaining needs the leaderboard's own stack, from a run of format 2 or later.")
        for level in self.manifest.trust.abstention:
            if abs(level.percent - percent) < 1e-6:
                return level.cutoffs
        raise AtcError(f"The precision to answer at is one of {', '.join(map(str, PRECISIONS))} percent.")

    def predict(self, corpus: Corpus, progress: Callable[[float], None] = lambda _: None) -> Prediction:
        """Calls from several threads take turns."""
        proba = np.empty((len(corpus), self.heads.width), np.float32)
        with self.computing():
            for rows in _chunks(corpus):
                chunk = corpus if len(rows) == len(corpus) else corpus.select(rows)
                proba[rows.start : rows.stop] = self._combined(self.by_member(chunk))
                progress(rows.stop / len(corpus))
        return Prediction(proba, self._rule.decide(self.heads, proba))

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Hold the members for this thread alone, and keep BLAS from starting threads beside atc's own."""
        with self._lock, ExitStack() as held:
            # The limit is the whole process's, so a second predictor would put back the first one's for good.
            if _limiting.acquire(blocking=False):
                held.callback(_limiting.release)
                # Not OpenMP: torch would take that limit for the caller's own setting, and keep it afterwards.
                held.enter_context(_libraries(len(sys.modules)).limit(limits=1))
            yield

    def texts(self, corpus: Corpus) -> list[Texts]:
        """What each member reads, with its declared features computed; those that others can reuse go first."""
        shared: dict[Any, Any] = {}
        views = [member.texts(corpus, shared, self.threads) for member in self.members]
        needs = []
        for member, texts in zip(self.members, views, strict=True):
            with member.blamed():
                needs += [(member, texts, feature) for feature in member.features]
        for member, texts, feature in sorted(needs, key=lambda need: bool(need[2].reuses())):
            with member.blamed():
                texts.feature(feature)
        return views

    def by_member(self, corpus: Corpus) -> dict[str, Probabilities]:
        views = zip(self.members, self.texts(corpus), strict=True)
        return {member.name: member.probabilities(texts, self.threads) for member, texts in views}

    def _combined(self, by_member: dict[str, Probabilities]) -> Probabilities:
        first = by_member[self.members[0].name]
        if self._rule is not self._ensemble:
            return first
        # A member that is absent has no weight, so anything may stand in its place.
        stacked = np.stack([by_member.get(name, first) for name in self.manifest.members])
        return self._ensemble.apply(self.heads, stacked)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only once the number of `modules` has changed."""
    return ThreadpoolController().select(user_api="blas")


def _chunks(corpus: Corpus) -> Iterator[range]:
    """Consecutive rows, in whole dialogues."""
    lengths = [np.fromiter(map(len, part), np.int64, len(corpus)) for part in (corpus.text, corpus.second) if part]
    sizes = np.cumsum(_ROW_CHARACTERS + sum(lengths))
    start = 0
    while start < len(corpus):
        last = min(len(corpus) - 1, int(np.searchsorted(sizes, sizes[start] + _CHUNK_CHARACTERS)))
        yield range(start, stop := int(corpus.bounds[1][last]))
        start = stop

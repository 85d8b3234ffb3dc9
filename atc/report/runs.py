"""A finished run, opened for reading."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from atc.data.heads import Heads
from atc.data.texts import Corpus, Rows
from atc.ensemble.bootstrap import interval
from atc.ensemble.metrics import BUILT_IN, Metric, Scores, find_metric
from atc.errors import AtcError, suggest
from atc.plugin.seals import whole
from atc.plugin.state import load_state, reading_stored
from atc.report.sheet import shortened
from atc.run.folder import RunFolder
from atc.run.manifest import ModelRecord
from atc.run.results import Results

if TYPE_CHECKING:
    from atc.plugin.discovery import Plugin
    from atc.run.jobs import FitReport


class NothingToShow(AtcError):
    """A view has nothing for this run, though nothing is wrong."""


class Run:
    """`plugins` are files that may define metrics; none is run unless a metric is not built in."""

    def __init__(self, path: Path, plugins: Sequence["Plugin"] = ()) -> None:
        self.folder = RunFolder(path)
        self.manifest = self.folder.manifest()
        self.heads = Heads(self.manifest.heads)
        self.plugins = plugins

    @cached_property
    def results(self) -> Results:
        return Results.load(self.folder / "results" / Path(self.manifest.results).name, self.heads)

    @cached_property
    def corpus(self) -> Corpus:
        with reading_stored(self._data):
            return Corpus.from_json((self._data / "corpus.json").read_bytes())

    @cached_property
    def training(self) -> Mapping[str, Any]:
        """The corpus `rows` that have `labels`, held out or not."""
        return load_state(self._data)

    @property
    def _data(self) -> Path:
        return whole(self.folder / "data" / Path(self.manifest.data).name)

    @cached_property
    def corpus_rows(self) -> Rows:
        """The corpus row of each out-of-fold row."""
        rows = self.results.oof.rows
        return np.asarray(self.training["rows"] if rows is None else rows)

    @property
    def row_numbers(self) -> Rows:
        """Each out-of-fold row's number in its table, from 1. Format 1 knows only its place in the corpus."""
        positions = self.results.oof.positions
        return 1 + (self.corpus_rows if positions is None else positions)

    def text(self, place: int, length: int) -> str:
        """A row of the corpus with its speaker and its second text, each text cut to a length."""
        corpus = self.corpus
        speaker = f"{corpus.speaker[place]}: " if corpus.speaker and corpus.speaker[place] else ""
        return speaker + " | ".join(shortened(part[place], length) for part in (corpus.text, corpus.second) if part)

    def reports(self, record: ModelRecord) -> list["FitReport"]:
        from atc.run.jobs import FitReport

        return [FitReport.read(self.folder / "fits" / Path(name).name) for name in record.fits]

    def keywords(self, model: str) -> dict[str, list[str]]:
        """For each head, the keywords that most of the model's folds found. The stack has those of its members."""
        names = self.manifest.members if model == "stack" else [model]
        folds = [own for name in names for fit in self.reports(self.manifest.record(name)) for own in fit.keywords]
        keywords = {}
        for head in self.heads:
            if lists := [own[head.name] for own in folds if own.get(head.name)]:
                votes = Counter(word for words in lists for word in words)
                keywords[head.name] = [word for word, _ in votes.most_common(max(map(len, lists)))]
        return keywords

    def metric(self, name: str | None = None) -> Metric:
        name = name or self.manifest.metric
        known = BUILT_IN
        if name not in BUILT_IN:
            from atc.plugin.discovery import discover

            known = discover(self.plugins).metrics
        try:
            metric = find_metric(name, known)
        except AtcError as error:
            raise AtcError(f"Cannot score: {error}\nFor a plugin file's metric, add --plugin FILE.") from None
        if metric.needs_dialogues and not self.manifest.columns.dialogue:
            raise AtcError(f"The metric {name} scores dialogues, and {self.folder.path} has none.")
        return metric

    def model(self, name: str) -> str:
        """Check that a model has predictions."""
        if name not in self.results.oof.proba:
            choices = suggest(name, self.results.oof.proba, "Models")
            raise AtcError(f'{self.folder.path} has no predictions of "{name}".\n{choices}')
        return name

    def models(self, name: str | None) -> list[str]:
        """The named model, or all that have predictions."""
        return [self.model(name)] if name else list(self.results.oof.proba)

    def resamples(self, model: str, metric: str) -> Scores:
        if metric == self.manifest.metric:
            return self.results.resamples[model]
        return self.results.oof.resampled(self.metric(metric), model)

    def differs_from(self, other: "Run") -> str | None:
        """Why the two runs' out-of-fold scores cannot be ranked together, if they cannot."""
        ours, theirs = self.results.oof, other.results.oof
        same_labels = self.heads == other.heads and np.array_equal(ours.truth.labels, theirs.truth.labels)
        if self.manifest.texts != other.manifest.texts or not same_labels:
            return "data"
        return (
            None if np.array_equal(ours.folds, theirs.folds) and np.array_equal(ours.groups, theirs.groups) else "folds"
        )


def largest_cells(table: Scores, count: int) -> list[list[int]]:
    """Row and column of a table's largest cells. Those that are zero, as nearly all of a large one are, stay out."""
    return list(np.argwhere(table)[np.argsort(-table[table != 0], kind="stable")[:count]].tolist())


def tied(first: Scores, second: Scores) -> bool:
    """Whether the 95% interval of the paired difference holds zero."""
    low, high = interval(first - second)
    return low <= 0 <= high

"""A finished run, opened for reading."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from atc.data.heads import Heads
from atc.data.texts import Corpus, Rows
from atc.ensemble.bootstrap import interval
from atc.ensemble.metrics import BUILT_IN, Metric, Scores, find_metric
from atc.errors import AtcError, suggest
from atc.plugin.state import load_state
from atc.run.folder import RunFolder
from atc.run.manifest import ModelRecord
from atc.run.results import Results

if TYPE_CHECKING:
    from atc.plugin.discovery import Plugin
    from atc.run.jobs import FitReport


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
        return Corpus.from_json((self.folder / "data" / Path(self.manifest.data).name / "corpus.json").read_bytes())

    @cached_property
    def corpus_rows(self) -> Rows:
        """The corpus row of each out-of-fold row."""
        rows = self.results.oof.rows
        return np.asarray(
            load_state(self.folder / "data" / Path(self.manifest.data).name)["rows"] if rows is None else rows
        )

    def text(self, row: int) -> str:
        """An out-of-fold row, with its speaker and its second text."""
        corpus = self.corpus
        return " | ".join(part[self.corpus_rows[row]] for part in (corpus.speaker, corpus.text, corpus.second) if part)

    def reports(self, record: ModelRecord) -> list["FitReport"]:
        from atc.run.jobs import FitReport

        return [FitReport.read(self.folder / "fits" / Path(name).name) for name in record.fits]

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


def tied(first: Scores, second: Scores) -> bool:
    """Whether the 95% interval of the paired difference holds zero."""
    low, high = interval(first - second)
    return low <= 0 <= high

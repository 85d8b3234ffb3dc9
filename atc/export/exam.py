"""Labelled rows that no model of the run trained on, to score a bundle and its run on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from atc.data.duplicates import twins
from atc.data.labels import read_labels
from atc.data.texts import Corpus
from atc.deploy.predictor import Predictor
from atc.errors import AtcError
from atc.export.source import Source
from atc.export.stacking import stacked
from atc.plugin.state import reading_stored
from atc.run.results import Predictions


@dataclass(frozen=True)
class Exam:
    """`rows` holds the stack's predictions. `repeats` rows are left out, because training has the same text."""

    source: Source
    rows: Predictions
    corpus: Corpus | None
    repeats: int

    @property
    def size(self) -> int:
        return int((self.rows.truth.labels >= 0).any(1).sum())

    @property
    def stack_score(self) -> float:
        return self.rows.score(self.source.judge.metric, "stack")

    def score(self, copy: Predictor, *, distilled: bool) -> float:
        manifest, truth = copy.manifest, self.rows.truth
        assert manifest.ensemble
        if not distilled and self.rows.proba.keys() >= set(manifest.members):
            proba = manifest.ensemble.apply(truth.heads, stacked(self.rows, manifest.members))
        else:
            assert self.corpus
            proba = copy.predict(self.corpus).proba
        return self.source.judge.metric.score(truth, proba, manifest.ensemble.decide(truth.heads, proba))


def find_exam(source: Source, table: Path | None, *, needs_text: bool) -> Exam | None:
    """The rows of `table`, or else the run's own test rows."""
    run, manifest, corpus = source.run, source.manifest, None
    rows = run.results.test if run.results.test and run.results.test.labelled else None
    if table:
        dataset = source.predictor.read(table)
        corpus = dataset.corpus
        # The run has predicted its own test table already, and may have read its labels from another file.
        if not rows or dataset.table.checksum not in manifest.sources[1:] or len(corpus) != len(rows.ids):
            labels = read_labels(dataset, source.heads)
            rows = Predictions.awaiting(dataset, source.heads, labels, None, twins(corpus, run.corpus))
    elif manifest.test_corpus and (cached := run.folder / "cache" / Path(manifest.test_corpus).name).is_file():
        with reading_stored(cached):
            corpus = Corpus.from_json(cached.read_bytes())
    if not rows or (needs_text and not corpus):
        return None
    repeated = np.zeros(len(rows.ids), bool) if rows.rows is None else rows.rows >= 0
    rows = replace(rows, truth=replace(rows.truth, labels=np.where(repeated[:, None], -1, rows.truth.labels)))
    if not rows.labelled:
        if table:
            raise AtcError(f"{table} has no labelled row that is not also a training row, so it cannot score anything.")
        return None
    if corpus and "stack" not in rows.proba:
        prediction = source.predictor.predict(corpus)
        rows.proba["stack"], rows.predicted["stack"] = prediction.proba, prediction.predicted
    return Exam(source, rows, corpus, int(repeated.sum()))

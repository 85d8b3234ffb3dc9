"""The stack's out-of-fold score against its test score in finished runs, and what accounts for the gap."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from atc.data.texts import Corpus
from atc.ensemble.bootstrap import interval
from atc.plugin.source import digest
from atc.report.runs import Run

DRAWN_ROWS = 500_000


def stored_test_rows(run):
    [path] = (run.folder / "cache").glob("*.json")
    return path


def unaveraged(run):
    """The test score if each model answers with one of its fits, as it does out of fold, and not with their mean."""
    manifest, test, corpus = run.manifest, run.results.test, stored_test_rows(run)
    by_model = [
        [np.load(run.folder / "tests" / digest(fit, corpus.name) / "proba.npy") for fit in manifest.record(name).fits]
        for name in manifest.members
    ]
    scores = []
    for number in range(manifest.folds * 2):
        proba = manifest.ensemble.apply(run.heads, np.stack([fits[number % len(fits)] for fits in by_model]))
        scores.append(run.metric().score(test.truth, proba, manifest.ensemble.decide(run.heads, proba)))
    return np.mean(scores)


def remixed(run):
    """The out-of-fold score if the classes were as common as in the test table."""
    oof, size = run.results.oof, run.heads[0].size
    ours, theirs = (np.bincount(rows.truth.labels[:, 0], minlength=size) for rows in (oof, run.results.test))
    chances = (theirs / ours)[oof.truth.labels[:, 0]]
    rows = np.random.default_rng(0).choice(len(chances), DRAWN_ROWS, p=chances / chances.sum())
    return run.metric().score(oof.truth[rows], None, oof.predicted["stack"][rows])


def neighbours(run):
    """How often the nearest training text has a row's label: out of fold, and for test rows among the same folds."""
    oof, counter = run.results.oof, TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32)
    known, labels = counter.fit_transform(run.corpus.select(run.corpus_rows).text), oof.truth.labels[:, 0]
    near = (counter.transform(Corpus.from_json(stored_test_rows(run).read_bytes()).text) @ known.T).toarray()
    shares = []
    for held in (oof.folds == fold for fold in range(run.manifest.folds)):
        own = labels[~held][(known[held] @ known[~held].T).toarray().argmax(1)] == labels[held]
        shares.append(
            [own.mean(), np.mean(labels[~held][near[:, ~held].argmax(1)] == run.results.test.truth.columns[0])]
        )
    return [*np.mean(shares, 0), np.mean(labels[near.argmax(1)] == run.results.test.truth.columns[0])]


arguments = argparse.ArgumentParser(description=__doc__)
arguments.add_argument("runs", type=Path, nargs="+", help="with labelled test tables, and their caches not cleared")
print("| Run | Out of fold | Test | Gap | From averaging | From the class mix |\n|---|--:|--:|--:|--:|--:|")
notes = []
for path in arguments.parse_args().runs:
    run = Run(path)
    scores, ours = run.manifest.record("stack").scores, run.results.resamples["stack"]
    theirs = run.results.test.resampled(run.metric(), "stack")
    # The two tables are independent, so every pair of their resamples is one of the gap.
    low, high = interval(theirs[:, None] - ours)
    cells = [
        "/".join(path.parts[-2:]),
        f"{scores.oof:.3f} ± {np.ptp(scores.interval) / 2:.3f}",
        f"{scores.test:.3f}",
        f"{scores.test - scores.oof:+.3f} ({low:+.3f} to {high:+.3f})",
        f"{scores.test - unaveraged(run):+.3f}",
        f"{remixed(run) - scores.oof:+.3f}" if len(run.heads) == 1 else "",
    ]
    print(f"| {' | '.join(cells)} |")
    if not low <= 0 <= high and len(run.heads) == 1:
        found = "{:.3f} out of fold, {:.3f} on the test rows, {:.3f} with all folds".format(*neighbours(run))
        notes.append(f"{cells[0]}: the nearest text's label is right for {found}")
print("", *notes, sep="\n")

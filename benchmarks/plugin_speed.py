"""Training and prediction speed of every registered plugin with its defaults, on short and on long Chinese reviews.

Figures are CPU milliseconds a row on one core. A feature is computed once, and charged to every plugin that reads it.
"""

import argparse
import csv
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from setting import fresh_texts
from worker_environment import restart_as_a_worker

import atc
from atc.plugin.discovery import discover
from atc.plugin.store import FeatureStore, Usage

# The file, the fewest and most characters of a text, and the training rows. Half as many other rows are predicted.
SAMPLES = {"short": ("nlpcc2014/train.csv", 1, 100, 2000), "long": ("hotel/htl_10000.csv", 200, 500, 400)}
# Networks of the size of BERT get this fraction of the rows.
LARGE_SHARE = 1 / 10
# The student's default encoder is English. It still makes a token of each Chinese character, so it takes as long.
PARAMS = {"encoder_student": {"encoder": "sentence-transformers/all-MiniLM-L6-v2"}}
HEADS = atc.Heads([atc.Head("label", ("0", "1"))])


@dataclass
class TimedStore(FeatureStore):
    """`cpu` has each feature's own CPU seconds, without those of the features that it stands on."""

    cpu: dict = field(default_factory=dict)

    def _compute(self, folder, *arguments):
        self.cpu[folder.name] = self._own_seconds(lambda: FeatureStore._compute(self, folder, *arguments))

    def _own_seconds(self, action):
        started = time.process_time() - sum(self.cpu.values())
        action()
        return time.process_time() - sum(self.cpu.values()) - started

    def timed(self, action):
        """The features that an action read, whenever they were computed, and the seconds of the rest."""
        self.usage = Usage()
        seconds = self._own_seconds(action)
        return {*self.usage.fitting, *self.usage.transforming}, seconds


def sample(data_dir, file, least, most, count):
    with (data_dir / file).open(encoding="utf-8-sig", newline="") as lines:
        labels = {row["text"]: int(row["label"]) for row in csv.DictReader(lines) if least <= len(row["text"]) <= most}
    texts = list(labels)
    texts = [texts[n] for n in np.random.default_rng(0).permutation(len(texts))[: count * 3 // 2]]
    return texts[:count], np.array([[labels[text]] for text in texts[:count]]), texts[count:]


def corpus_of(texts, name):
    corpus = atc.Corpus(texts, language="zh")
    if name == "syntax_attention":
        # Each word hangs on the one before it: the parser's time is spaCy's, and is left out.
        places = corpus.segmenter.places(texts)
        return replace(corpus, parse=[[(start, n - 1) for n, (start, _) in enumerate(row)] for row in places])
    return replace(corpus, second=texts[::-1]) if name == "overlap" else corpus


def measure(kind, params, store, labels, new):
    """Milliseconds a row for the features of the training rows, the fit, the features of new rows, and predicting."""
    model = kind(params, HEADS, 0, "cpu")
    old, fit = store.timed(lambda: model.fit(store.texts(store.train, atc.Window()), labels, None))
    read, predict = store.timed(lambda: model.predict(store.texts(new, atc.Window())))
    features, new_features = (sum(map(store.cpu.get, names)) for names in (old, read - old))
    return 1000 * np.array([features, fit, new_features, predict]) / np.repeat([len(labels), len(new)], 2)


def warm_up():
    """Imports and dictionaries are paid once a process, and belong to no plugin."""
    import fasttext  # noqa: F401
    import lightgbm  # noqa: F401
    import sklearn.ensemble  # noqa: F401
    import torch

    torch.optim.AdamW([torch.zeros(1, requires_grad=True)], fused=True).step()
    kind = discover().model("naive_bayes")
    with fresh_texts(atc.Corpus(["字典", "字典"], language="zh")) as texts:
        kind(kind.Params(), HEADS).fit(texts, np.array([[0], [1]]), None)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True, help="holds nlpcc2014/ and hotel/")
    arguments.add_argument("--models", nargs="+", help="else all of them")
    options = arguments.parse_args()
    restart_as_a_worker()
    warm_up()
    registry, stores = discover(), {}
    steps = ("features", "fit", "new features", "predict")
    print("| Plugin |", *(f"{length.title()}: {step} |" for length in SAMPLES for step in steps))
    print("|---|" + "--:|" * len(SAMPLES) * len(steps))
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models or registry.models:
            kind, figures = registry.model(name), []
            try:
                given = PARAMS.get(name, {})
                params = kind.Params(**{**given, **kind.prepare(kind.Params(**given), "zh")})
                kind.fetch(params)
            except atc.Skip as cause:
                print(f"| `{name}` | skipped: {str(cause).splitlines()[0]} |", flush=True)
                continue
            large = hasattr(params, "encoder") or getattr(params, "hidden", 0) >= 512
            for *source, count in SAMPLES.values():
                texts, labels, new = sample(options.data_dir, *source, round(count * (LARGE_SHARE if large else 1)))
                train = corpus_of(texts, name)
                fresh = TimedStore(Path(folder, "features"), Path(folder, "cache"), train.digest, train, device="cpu")
                store = stores.setdefault(train.digest, fresh)
                with redirect_stdout(sys.stderr):
                    figures.extend(measure(kind, params, store, labels, corpus_of(new, name)))
            cells = (f"{float(f'{figure:.2g}'):g} |" for figure in figures)
            print(f"| `{name}`{' †' * large} |", *cells, flush=True)


if __name__ == "__main__":
    main()

"""What the aspect benchmarks share: the reviews of recipes/aspects.yaml, and its models outside a run."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from setting import RECIPES

import atc
from atc.data.folds import Split, sample_rows
from atc.data.task import load_task
from atc.ensemble.decisions import Judge, Rule
from atc.ensemble.metrics import Truth, find_metric
from atc.plugin.discovery import discover
from atc.plugin.store import FeatureStore
from atc.recipe.load import load_recipe

RECIPE = RECIPES / "aspects.yaml"
HELD_FOLDS = 3


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data-dir", type=Path, required=True, help="holds the folder fsauor2018")
    arguments.add_argument("--run", type=Path, required=True, help="keeps the features; a run of the recipe has most")
    arguments.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `atc run`")
    arguments.add_argument("--rows", type=int, default=10**9, help="use a sample of the rows")
    return arguments


class Scores(NamedTuple):
    f1: float
    f1_without_biases: float
    log_loss: float


class Reviews:
    """The training table in one split: three of its ten folds are held out, and one more is the dev fold."""

    def __init__(self, options, settings=()):
        loaded = load_recipe(RECIPE, [*options.set, *settings, "data.test=null"])
        self.models, self.task = loaded.recipe.models, load_task(loaded, options.data_dir)
        task, corpus = self.task, self.task.train.corpus
        store = FeatureStore(options.run / "features", options.run / "cache", corpus.digest, corpus)
        self.texts = store.texts(corpus, atc.Window())[task.rows]
        rows = sample_rows(task.groups, task.folds, options.rows, 0)
        folds = task.folds[rows]
        self.split = Split(rows[folds > HELD_FOLDS], rows[folds == HELD_FOLDS], rows[folds < HELD_FOLDS])

    def model(self, name, heads=None, seed=0, **changes):
        """One of the recipe's models, or a plugin at its defaults, with its shared features computed."""
        entry = self.models.get(name)
        kind = discover().model(entry.plugin or name if entry else name)
        params = kind.Params(**(entry.params if entry else {}) | changes)
        params = params.model_copy(update=kind.prepare(params, self.texts.language))
        kind.fetch(params)
        for feature in kind.features(params):
            self.texts.feature(feature)
        return kind(params, heads or self.task.heads, seed, "cpu")

    def fit(self, model, labels):
        train, dev, _ = self.split
        if model.stops_early:
            model.fit(self.texts[train], labels[train], atc.Dev(self.texts[dev], labels[dev]))
        else:
            rows = np.append(train, dev)
            model.fit(self.texts[rows], labels[rows], None)
        return model

    def held_out(self, model):
        return np.asarray(model.predict(self.texts[self.split.held]))

    def scores(self, proba):
        """Of held-out probabilities. Each held-out fold is decided by class biases picked on the other two."""
        task, held, metric = self.task, self.split.held, find_metric("macro_f1")
        truth = Truth(task.heads, task.labels[held], np.arange(len(held)))
        biased = Judge(metric).cross_fitted(truth, proba, task.folds[held])
        plain = Rule.neutral(task.heads).decide(task.heads, proba)
        return Scores(
            metric.score(truth, proba, biased),
            metric.score(truth, proba, plain),
            find_metric("log_loss").score(truth, proba, plain),
        )

"""Run each stage on one table, printing its name and CPU seconds as it ends. `measure.py` watches the memory."""

import json
import sys
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np

import atc
from atc.auto.columns import Roles
from atc.data.classes import infer_heads
from atc.data.dataset import Reading, build_dataset
from atc.data.duplicates import contents
from atc.data.folds import Scheme, assign_folds, numbered
from atc.data.labels import read_labels
from atc.data.readers import read_table
from atc.data.words import Segmenter
from atc.ensemble.decisions import Judge
from atc.ensemble.stack import losses_without, stack
from atc.ensemble.trust import measure_trust
from atc.plugin.discovery import discover
from atc.plugin.fitting import fit_split
from atc.plugin.state import save_state
from atc.plugin.store import FeatureStore
from atc.recipe.load import load_recipe
from atc.report.runs import Run
from atc.run.scoring import scoring_seconds
from atc_plugins.text.tokens import Tokens

OUT = sys.stdout


@contextmanager
def stage(name):
    print(json.dumps([name, None]), file=OUT, flush=True)
    started = time.process_time()
    with redirect_stdout(sys.stderr):
        yield
    print(json.dumps([name, time.process_time() - started]), file=OUT, flush=True)


def training(folder):
    recipe = load_recipe(folder / "recipe.yaml").recipe
    with stage("Reading"):
        table = read_table(folder / "train.csv")
    with stage("Column inference"):
        Roles(table, {}).infer()
    with stage("Cleaning"):
        dataset = build_dataset(table, Reading(recipe.data, recipe.context, "auto", False, Segmenter()), training=True)
    with stage("Labels"):
        heads = infer_heads(table, recipe.data)[0]
        labels = read_labels(dataset, heads)
    with stage("Duplicates"):
        groups = numbered(contents(dataset.corpus))
    with stage("Folds"):
        split = Scheme(10).split(assign_folds(labels, heads, groups, 10, 0), 9, stops_early=False)
    corpus, params = dataset.corpus, recipe.models["naive_bayes"].params
    del table, dataset
    store = FeatureStore(folder / "features", folder / "cache", corpus.digest, corpus)
    texts, kinds = store.texts(corpus, atc.Window(*[bool(corpus.dialogue)] * 2)), discover().models
    models = {
        name: kinds[name](kinds[name].Params(**params), heads) for name in ("naive_bayes", "linear_svm", "linear")
    }
    with stage("N-grams"):
        models["linear"].design(texts)
    # Imports are no part of a fold's time.
    import sklearn.svm  # noqa: F401

    for name, model in models.items():
        with stage(f"A fold of `{name}`"):
            fit_split(model, texts, labels, split)
            model.predict(texts[split.held])
    corpus.segmenter.split(["字典"])
    with stage("Segmenting words"):
        texts.feature(Tokens())


def scoring(folder):
    import scipy.optimize  # noqa: F401

    run = Run(folder / "run")
    oof, judge = run.results.oof, Judge(run.metric())
    members = np.stack([oof.proba[name] for name in run.manifest.members])
    with stage("Planning the budget"):
        scoring_seconds(judge, oof.truth, ())
    with stage("Thresholds or biases"):
        Judge(run.metric("macro_f1")).cross_fitted(oof.truth, members[0], oof.folds)
    with stage("Stacking"):
        stack(judge, oof.truth, members, oof.folds)
        losses_without(judge, oof.truth, members, oof.folds)
    with stage("Bootstrap"):
        for name in oof.proba:
            oof.resampled(judge.metric, name)
    with stage("Calibration and abstention"):
        measure_trust(oof.truth, oof.proba["stack"], oof.predicted["stack"], oof.folds)
    (folder / "results").mkdir()
    with stage("Storing results"):
        save_state(run.results.to_state(), folder / "results")


{"training": training, "scoring": scoring}[sys.argv[1]](Path(sys.argv[2]))

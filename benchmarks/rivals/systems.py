"""One rival on one task: `python systems.py SYSTEM TASK.json SECONDS OUT.json`. It does not import atc."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
STARTED = time.monotonic()


def spaced(texts, task):
    if task["language"] != "zh":
        return texts
    import jieba

    return [" ".join(jieba.cut(text)) for text in texts]


def minilm_name(task):
    model = "all-MiniLM-L6-v2" if task["language"] == "en" else "paraphrase-multilingual-MiniLM-L12-v2"
    return f"sentence-transformers/{model}"


def joined(part):
    """One string a row, for systems that take nothing else."""
    return (
        [f"{a} [SEP] {b}" for a, b in zip(part["text"], part["second"], strict=True)]
        if "second" in part
        else part["text"]
    )


def held_out(count):
    return np.random.default_rng(0).permutation(count) < count // 10


def best_linear(make, strengths, train, task):
    """Pick the strength on a tenth of the training rows, then refit on all."""
    from sklearn.metrics import accuracy_score, f1_score
    from sklearn.multiclass import OneVsRestClassifier

    labels, held = np.array(task["labels"]), held_out(train.shape[0])

    def fitted(strength, rows):
        model = make(C=strength, class_weight=None if task["metric"] == "accuracy" else "balanced")
        return (OneVsRestClassifier(model) if labels.ndim > 1 else model).fit(train[rows], labels[rows])

    def score(strength):
        predicted = fitted(strength, ~held).predict(train[held])
        if task["metric"] == "accuracy":
            return accuracy_score(labels[held], predicted)
        return f1_score(labels[held], predicted, average="macro" if labels.ndim > 1 else "binary")

    return fitted(max(strengths, key=score), held | ~held)


def fitted_svm(task):
    """Returns what predicts a part of the task, from its strings."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union
    from sklearn.svm import LinearSVC

    ngrams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"(?u)\b\w+\b"),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, min_df=2),
    )

    def matrix(part, first=ngrams.transform):
        own = first(spaced(part["text"], task))
        if "second" not in part:
            return own
        second = ngrams.transform(spaced(part["second"], task))
        product = own.multiply(second)
        return sparse.hstack([abs(own - second), product, product.sum(1)], "csr")

    model = best_linear(LinearSVC, (0.03, 0.1, 0.5), matrix(task["train"], ngrams.fit_transform), task)
    return lambda part: model.predict(matrix(part))


def svm(task, seconds):
    return fitted_svm(task)(task["test"])


def fitted_minilm(task):
    from functools import partial

    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encode = partial(SentenceTransformer(minilm_name(task), device="cpu").encode, normalize_embeddings=True)

    def matrix(part):
        own = encode(part["text"])
        if "second" not in part:
            return own
        second = encode(part["second"])
        return np.hstack([abs(own - second), own * second, (own * second).sum(1, keepdims=True)])

    model = best_linear(partial(LogisticRegression, max_iter=500), (1, 30), matrix(task["train"]), task)
    return lambda part: model.predict(matrix(part))


def minilm(task, seconds):
    return fitted_minilm(task)(task["test"])


def fasttext(task, seconds):
    import fasttext

    labels = np.array(task["labels"])
    many = labels.ndim > 1
    train, test = ([" ".join(t.lower().split()) for t in spaced(joined(task[p]), task)] for p in ("train", "test"))
    tags = [" ".join(f"__label__{n}" for n in (np.flatnonzero(row) if many else [row])) for row in labels]
    order, held = np.random.default_rng(0).permutation(len(train)), held_out(len(train))
    for name, rows in (("train", order[~held[order]]), ("dev", order[held[order]])):
        Path(name).write_text("".join(f"{tags[row]} {train[row]}\n" for row in rows), "utf-8")
    options = {"loss": "ova"} if many else {"autotuneMetric": "f1:__label__1"} if task["metric"] == "ccl" else {}
    model = fasttext.train_supervised(
        "train", autotuneValidationFile="dev", autotuneDuration=int(seconds), thread=CORES, verbose=0, **options
    )
    names, values = model.predict(test, k=-1 if many else 1)
    numbers = [[int(name.removeprefix("__label__")) for name in row] for row in names]
    if not many:
        return np.array(numbers)[:, 0]
    predicted = np.zeros((len(test), labels.shape[1]), int)
    for row, (found, proba) in enumerate(zip(numbers, values, strict=True)):
        predicted[row, np.array(found)[proba >= min(0.3, proba.max())]] = 1
    return predicted


def frames(task, segment):
    import pandas as pd

    train, test = (
        pd.DataFrame({name: spaced(cells, task) if segment else cells for name, cells in task[part].items()})
        for part in ("train", "test")
    )
    return train.assign(label=task["labels"]), test, "f1" if task["metric"] == "ccl" else "accuracy"


def autogluon(task, seconds):
    from autogluon.tabular import TabularPredictor

    train, test, metric = frames(task, segment=True)
    predictor = TabularPredictor("label", eval_metric=metric, verbosity=0)
    return predictor.fit(train, time_limit=seconds, excluded_model_types=["FASTAI"]).predict(test).to_numpy()


def multimodal(task, seconds):
    from autogluon.multimodal import MultiModalPredictor

    train, test, metric = frames(task, segment=False)
    settings = {
        "model.hf_text.checkpoint_name": minilm_name(task),
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor = MultiModalPredictor("label", eval_metric=metric, verbosity=0)
    return predictor.fit(train, time_limit=int(seconds), hyperparameters=settings).predict(test).to_numpy()


def setfit(task, seconds):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    class Deadline(TrainerCallback):
        """Half the time goes to contrastive training; encoding for the head needs the rest."""

        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = time.monotonic() - STARTED > seconds / 2

    weights = {"class_weight": None if task["metric"] == "accuracy" else "balanced", "C": 30, "max_iter": 500}
    model = SetFitModel.from_pretrained(minilm_name(task), head_params=weights)
    rows = Dataset.from_dict({"text": joined(task["train"]), "label": task["labels"]})
    settings = TrainingArguments(num_iterations=1, max_steps=int(2 * seconds), report_to="none", save_strategy="no")
    Trainer(model=model, args=settings, train_dataset=rows, callbacks=[Deadline()]).train()
    return np.asarray(model.predict(joined(task["test"])))


if __name__ == "__main__":
    system, task, seconds, out = sys.argv[1:]
    task, out = json.loads(Path(task).read_bytes()), Path(out).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        out.write_text(json.dumps(globals()[system](task, float(seconds)).tolist()))

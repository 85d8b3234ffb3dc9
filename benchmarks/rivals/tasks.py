"""The benchmark's data sets: how `atc fit` is called on each, and the same rows laid out for the rivals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.heads import Head, Heads
from atc.data.readers import read_table
from atc.data.task import load_task
from atc.ensemble.metrics import BUILT_IN, Truth
from atc.recipe.load import load_recipe

RECIPES = Path(__file__).parents[2] / "recipes"
# The budgets in seconds; the last is the one that the set is judged at.
BUDGETS = {
    "banking77": (60, 300),
    "nlpcc2014": (60, 300),
    "goemotions": (60, 600),
    "mrpc": (60, 600),
    "ccl2020-en": (60, 300),
    "ccl2020-zh": (60, 300),
}
_COLUMNS = {
    "banking77": ("csv", "category", "text"),
    "nlpcc2014": ("csv", "label", "text"),
    "goemotions": ("csv", "labels", "text"),
    "mrpc": ("tsv", "Quality", "#1 String", "#2 String"),
}


@dataclass
class Benchmark:
    """`for_rivals` holds no test label."""

    for_rivals: dict
    truth: Truth

    def score(self, predicted):
        predicted = np.array(predicted).reshape(self.truth.labels.shape)
        return float(BUILT_IN[self.for_rivals["metric"]].of_confusions(self.truth.confusions(predicted)))


def tables(name, data_dir):
    return [data_dir / name / f"{part}.{_COLUMNS[name][0]}" for part in ("train", "test")]


def load(name, data_dir):
    return _plain(name, data_dir) if name in _COLUMNS else _dialogues(name, data_dir)


def _plain(name, data_dir):
    _, label, *texts = _COLUMNS[name]
    train, test = (read_table(path, [label, *texts]) for path in tables(name, data_dir))
    classes = sorted({part for cell in train[label] for part in cell.split(";")})
    many = any(";" in cell for cell in train[label])
    heads = Heads([Head(one, ("0", "1")) for one in classes] if many else [Head(label, tuple(classes))])

    def labels(table):
        return [[int(c in cell.split(";")) for c in classes] if many else classes.index(cell) for cell in table[label]]

    def columns(table):
        return {key: table[column] for key, column in zip(("text", "second"), texts, strict=False)}

    task = {"train": columns(train), "test": columns(test), "labels": labels(train)}
    task |= {"language": "zh" if name == "nlpcc2014" else "en", "metric": "macro_f1" if many else "accuracy"}
    return Benchmark(task, Truth(heads, np.array(labels(test)).reshape(-1, len(heads)), np.arange(len(test.rows))))


def _dialogues(name, data_dir):
    task = load_task(load_recipe(RECIPES / f"{name}.yaml"), data_dir)

    def columns(corpus):
        first, stop = corpus.bounds
        return {
            "text": corpus.text,
            "speaker": corpus.speaker,
            "before": [corpus.text[row - 1] if row > first[row] else "" for row in range(len(corpus))],
            "after": [corpus.text[row + 1] if row + 1 < stop[row] else "" for row in range(len(corpus))],
        }

    rows = {
        "train": columns(task.train.corpus),
        "test": columns(task.test.corpus),
        "labels": task.labels[:, 0].tolist(),
    }
    return Benchmark(
        rows | {"language": task.train.corpus.language, "metric": "ccl"},
        Truth(task.heads, task.test_labels, task.test.dialogue),
    )

"""Seconds of every command and of the Python API, on a small and a large sample of the `shopping` reviews.

The model is naive Bayes, so that the figures show atc's own work. A tenth of each sample is held out as the new rows.
"""

import argparse
import json
import statistics
import tempfile
import urllib.request
from contextlib import ExitStack, chdir
from pathlib import Path

import pandas as pd
from scale import tables
from scale.watching import Watched
from server_load import server
from setting import timed

import atc
from atc.server.settings import Settings

MODEL = "naive_bayes"
RECIPE = {
    "data": {"train": "train.csv", "test": "new.csv", "text": "text", "label": "label"},
    "tuning": {"trials": 0},
    "models": [MODEL],
}
TEXT = "房间很干净，就是早餐不太好吃"
REPEATS = 21
WITHOUT_A_TABLE = {
    "`atc --help`": "--help",
    "`atc init`": "init humor",
    "`atc models`": "models",
    "`atc plugin new`": "plugin new mine",
    "`atc plugin check`": "plugin check mine.py",
}
WITH_A_TABLE = {
    "`atc run`": "run recipe.yaml --out run",
    "`atc run`, again": "run recipe.yaml --out run",
    "`atc fit`": f"fit train.csv --test new.csv --models {MODEL} --out fit",
    "`atc leaderboard`": "leaderboard run",
    "`atc report`": "report run",
    "`atc audit`": "audit run",
    "`atc explain`": f"explain run {TEXT}",
    "`atc evaluate`": "evaluate run new.csv",
    "`atc predict`": "predict run new.csv -o predicted.csv",
    "`atc probabilities`": "probabilities run -o probabilities.csv",
    "`atc cache`": "cache run",
    "`atc export`": "export run -o bundle",
    "`atc export --distill`": "export run -o student --distill",
    "`atc predict`, the student": "predict student new.csv -o predicted.csv",
}


def process(*arguments):
    return timed(lambda: Watched(*arguments).finish())[1]


def commands(lines):
    return ((name, process("-m", "atc", *line.split())) for name, line in lines.items())


def typical(action):
    return statistics.median(timed(action)[1] for _ in range(REPEATS))


def serving():
    with ExitStack() as stack:
        port, seconds = timed(lambda: stack.enter_context(server("run", Settings.batch_size)))
        yield "`atc serve`, until it listens", seconds
        body, headers = json.dumps({"rows": [{"text": TEXT}]}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/predict", body, headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        yield "a request", typical(lambda: direct.open(request).read())


def python():
    """In this process, so without the time of the imports."""
    train, new = (pd.read_csv(name, keep_default_na=False) for name in ("train.csv", "new.csv"))
    yield "`atc.fit`", timed(lambda: atc.fit(train, models=MODEL, out="python", verbose=False))[1]
    model, seconds = timed(lambda: atc.load("python"))
    yield "`atc.load`", seconds
    yield "`predict`, the first text", timed(lambda: model.predict(TEXT))[1]
    yield "`predict`, a text", typical(lambda: model.predict(TEXT))
    yield "`predict`, a frame", timed(lambda: model.predict(new))[1]
    estimator = atc.TextClassifier(models=MODEL)
    yield "`TextClassifier.fit`", timed(lambda: estimator.fit(train["text"], train["label"]))[1]
    yield "`TextClassifier.predict`", timed(lambda: estimator.predict(new["text"]))[1]


def without_a_table():
    yield from commands(WITHOUT_A_TABLE)
    yield "`from atc import load`", process("-c", "from atc import load")
    yield "`from atc import fit`", process("-c", "from atc import fit")


def with_a_table(data_dir, rows):
    header, *reviews = tables.reviews(data_dir, rows)
    tables.write(Path("new.csv"), [header, *reviews[: rows // 10]])
    tables.write(Path("train.csv"), [header, *reviews[rows // 10 :]])
    Path("recipe.yaml").write_text(json.dumps(RECIPE))
    yield from commands(WITH_A_TABLE)
    yield from serving()
    yield from python()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds shopping/online_shopping_10_cats.zip")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 30_000])
    given, cells = parser.parse_args(), {}
    for steps in (without_a_table(), *(with_a_table(given.data_dir.resolve(), rows) for rows in given.rows)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, seconds in steps:
                cells.setdefault(name, []).append(f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}")
    print("| Seconds |", *(f"{rows:,} rows |" for rows in given.rows))
    print("|---|" + "--:|" * len(given.rows))
    for name, row in cells.items():
        print(f"| {name} |", *(f"{cell} |" for cell in row), *["|"] * (len(given.rows) - len(row)))


if __name__ == "__main__":
    main()

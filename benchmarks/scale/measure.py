"""CPU seconds and peak memory of every stage and command, as rows, classes, labels and a dialogue grow tenfold."""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import tables
from watching import Watched

from atc.auto.candidates import most_ngrams

ROWS = 20_000
# For each case: its table, its keys under `data`, and its classes in all.
CASES = {
    "6,277 rows": (partial(tables.reviews, rows=6277), {}, 2),
    "62,774 rows": (partial(tables.reviews, rows=62_774), {}, 2),
    "627,740 rows": (partial(tables.reviews, rows=627_740), {}, 2),
    "100 classes": (partial(tables.classes, count=100, rows=ROWS), {}, 100),
    "1,000 classes": (partial(tables.classes, count=1000, rows=ROWS), {}, 1000),
    "20 labels": (partial(tables.labels, count=20, rows=ROWS), {"separator": ";"}, 40),
    "200 labels": (partial(tables.labels, count=200, rows=ROWS), {"separator": ";"}, 400),
    "5,000 turns": (partial(tables.dialogue, turns=5000), {"dialogue": "dialogue", "speaker": "speaker"}, 2),
    "50,000 turns": (partial(tables.dialogue, turns=50_000), {"dialogue": "dialogue", "speaker": "speaker"}, 2),
}


def stages(part, folder):
    watched = Watched(Path(__file__).with_name("stages.py"), part, folder)
    for line in watched.process.stdout:
        name, seconds = json.loads(line)
        if seconds is None:
            watched.peak = 0
        watched.sample()
        if seconds is not None:
            yield name, seconds, watched.peak
    watched.finish()


def command(*arguments):
    watched = Watched("-m", "atc", *arguments)
    return f"`atc {arguments[0]}`", watched.finish()[0], watched.peak


def measured(case, folder, data_dir):
    make, keys, classes = CASES[case]
    tables.write(folder / "train.csv", make(data_dir))
    # The n-grams of the largest table serve every case, so that the work a row is the same. Words are timed apart.
    params = {"words": 0, "max_ngrams": most_ngrams(classes)}
    recipe = {
        "data": {"train": "train.csv", "text": "text", "label": "label", **keys},
        "tuning": {"trials": 0},
        "models": {
            "naive_bayes": {"params": params},
            "smoother": {"plugin": "naive_bayes", "params": params | {"smoothing": 5}, "folds": 2},
        },
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    yield from stages("training", folder)
    run = command("run", folder / "recipe.yaml", "--out", folder / "run")
    yield from stages("scoring", folder)
    yield run
    for name in ("leaderboard", "audit", "report"):
        yield command(name, folder / "run")
    yield command("predict", folder / "run", folder / "train.csv", "-o", folder / "predicted.csv")


def fit(case, folder, data_dir, budget):
    tables.write(folder / "train.csv", CASES[case][0](data_dir))
    started = time.perf_counter()
    watched = Watched("-m", "atc", "fit", folder / "train.csv", "--time-budget", budget, "--out", folder / "run")
    seconds, printed = watched.finish()
    print(f"{printed}== {case}: {time.perf_counter() - started:.0f} s, {seconds:.0f} CPU s, {watched.peak:.1f} GB")


arguments = argparse.ArgumentParser(description=__doc__)
arguments.add_argument("--data-dir", type=Path, required=True, help="holds shopping/online_shopping_10_cats.zip")
arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
arguments.add_argument("--fit", metavar="BUDGET", help="run `atc fit` with this budget, in place of the stages")
options = arguments.parse_args()
cells = {}
for case in options.cases:
    with tempfile.TemporaryDirectory() as temporary:
        if options.fit:
            fit(case, Path(temporary), options.data_dir, options.fit)
            continue
        for name, seconds, peak in measured(case, Path(temporary), options.data_dir):
            cells.setdefault(name, []).append(f"{seconds:.2f} ({peak:.1f})")
            print(f"== {case}, {name}: {cells[name][-1]}", flush=True)
for row in [["Stage", *options.cases], ["---", *["--:"] * len(options.cases)]] * bool(cells):
    print(f"| {' | '.join(row)} |")
for name, row in cells.items():
    print(f"| {name} | {' | '.join(row)} |")

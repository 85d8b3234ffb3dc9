"""How much tuning and stacking on the same folds flatters a score: the stack's AUC on shuffled labels, above 0.5."""

import csv
import tempfile
from pathlib import Path

import numpy as np
from setting import ccl_task, parser, recipe, run_atc

from atc.report.runs import Run

options = parser(__doc__).parse_args()
table = ccl_task("en", options.data_dir).train.table
scores = []
for seed in range(5):
    labels = np.random.default_rng(seed).permutation(table["Label"])
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "shuffled.csv").open("w", encoding="utf-8", newline="") as file:
            rows = ([*row[:-1], label] for row, label in zip(table.rows, labels, strict=True))
            csv.writer(file).writerows([table.columns, *rows])
        settings = [f"data.train={folder}/shuffled.csv", "data.test=null", "data.test_labels=null", "metric=auc"]
        command = ["run", recipe("en"), "--models", "linear,lightgbm", "--out", Path(folder, "run")]
        run_atc(*command, *(part for setting in settings for part in ("--set", setting)))
        scores.append([record.scores.oof for record in Run(Path(folder, "run")).manifest.models])
for name, column in zip(("linear", "lightgbm", "stack"), np.transpose(scores), strict=False):
    print(f"== {name}: AUC {column.mean():.4f}, standard error {column.std(ddof=1) / len(column) ** 0.5:.4f}")

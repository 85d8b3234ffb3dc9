"""How much tuning and stacking on the same folds flatters a score: accuracy on balanced random labels, above 50%."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
from setting import ccl_task, parser, run_atc

from atc.report.runs import Run

ROWS, TRIALS = 2000, 20
MODELS = {
    f"{plugin} {number}": {"plugin": plugin, "params": params}
    for plugin, forms in {
        "naive_bayes": [{}, {"words": 0, "characters": 3}, {"words": 1, "characters": 1}],
        "linear": [{"words": 0, "characters": 2}, {"characters": 1}, {"characters": 2, "bayes": True}],
        "linear_svm": [{"characters": 1}, {"words": 0, "characters": 3}],
    }.items()
    for number, params in enumerate(forms, 1)
}
RECIPE = {
    "data": {"train": "random.csv", "text": "text", "label": "label"},
    "metric": "accuracy",
    "tuning": {"trials": TRIALS},
    "models": MODELS,
    "ensembles": ["weighted", "greedy"],
}

arguments = parser(__doc__)
arguments.add_argument("--seeds", type=int, nargs="+", default=range(10))
arguments.add_argument("--overfit", action="store_true", help="tune on the very score and folds that are reported")
options = arguments.parse_args()
if options.overfit:
    RECIPE["tuning"] |= {"folds": 10, "sample": ROWS, "metric": "accuracy"}
texts = list(dict.fromkeys(ccl_task("en", options.data_dir).train.corpus.text))
scores = []
for seed in options.seeds:
    random = np.random.default_rng(seed)
    rows = [(texts[row], number % 2) for number, row in enumerate(random.permutation(len(texts))[:ROWS])]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "random.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        (folder / "recipe.yaml").write_text(json.dumps(RECIPE | {"seed": seed}))
        run_atc("run", folder / "recipe.yaml", "--out", folder / "run", "--workers", 1)
        found = {record.name: 100 * record.scores.oof for record in Run(folder / "run").manifest.models}
    singles = [found[model] for model in MODELS]
    scores.append([found["stack"], np.mean(singles), max(singles)])
    print(f"== seed {seed}: {np.round(scores[-1], 2)}", flush=True)
for name, column in zip(("the stack", "a model on average", "the best model"), np.transpose(scores), strict=True):
    print(f"== {name}: {column.mean():.2f}%, standard error {column.std(ddof=1) / len(column) ** 0.5:.2f}")

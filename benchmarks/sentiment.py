"""Run the NLPCC 2014 and hotel recipes, and print their tables beside the figures of Zhao, Zhang, Li and Wang."""

import argparse
from pathlib import Path

import numpy as np
from setting import RECIPES, fresh_texts, run_atc

from atc.data.task import load_task
from atc.ensemble.bootstrap import interval
from atc.recipe.load import load_recipe
from atc.report.runs import Run
from atc_plugins.linear import Linear

PUBLISHED = {"elmo_transformer": 79.68, "transformer": 76.44, "lstm_cnn": 76.16, "textcnn": 73.36, "lstm": 66.64}
HOTELS = ("htl_2000.zip", "htl_4000.zip", "htl_6000.zip", "htl_10000.csv")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def scores(run):
    return {record.name: record.scores for record in run.manifest.models if record.scores}


def nlpcc(out):
    run_atc("run", RECIPES / "nlpcc2014.yaml", "--out", out, *others, data_dir=options.data_dir)
    run = Run(out)
    row("Model", "Out of fold", "Test", "Paper")
    for name, own in sorted(scores(run).items(), key=lambda item: -item[1].oof):
        row(f"`{name}`", f"{100 * own.oof:.2f}", f"{100 * own.test:.2f}", PUBLISHED.get(name, ""))
    for part in ("oof", "test"):
        rows, metric = getattr(run.results, part), run.metric()
        gain = rows.score(metric, "elmo_transformer") - rows.score(metric, "transformer")
        low, high = interval(rows.resampled(metric, "elmo_transformer") - rows.resampled(metric, "transformer"))
        print(f"ELMo against word2vec, {part}: {100 * gain:+.2f} ({100 * low:+.2f} to {100 * high:+.2f})")


def linear_accuracy(task, texts, folds):
    models = [Linear(Linear.Params(), task.heads) for _ in range(10)]
    Linear.fit_folds(models, texts, np.stack([np.where(folds[:, None] == n, -1, task.labels) for n in range(10)]))
    right = [model.predict(texts[folds == n]).argmax(1) == task.labels[folds == n, 0] for n, model in enumerate(models)]
    return 100 * np.concatenate(right).mean()


def hotel(out, elmo):
    """As in the paper, the ELMo of the NLPCC run serves every size."""
    columns = []
    for file in HOTELS:
        settings = [f"data.train=hotel/{file}", "data.unlabelled=null"]
        settings += [f"models.elmo_transformer.params.elmo_from={elmo}"]
        flags = [part for setting in settings for part in ("--set", setting)]
        folder = out / Path(file).stem
        run_atc("run", RECIPES / "hotel.yaml", "--out", folder, *flags, *others, data_dir=options.data_dir)
        column = {f"`{name}`": f"{100 * own.oof:.2f}" for name, own in scores(Run(folder)).items()}
        task = load_task(load_recipe(RECIPES / "hotel.yaml", settings), options.data_dir)
        with fresh_texts(task.train.corpus) as texts:
            for name, folds in (
                ("together", task.folds),
                ("at random", np.random.default_rng(0).permutation(task.folds)),
            ):
                column[f"`linear` at 0.5, repeats {name}"] = f"{linear_accuracy(task, texts[task.rows], folds):.2f}"
        repeats = 1 - len(np.unique(task.groups)) / len(task.rows)
        columns.append(column | {"Rows": f"{len(task.rows):,}", "Repeats": f"{repeats:.0%}"})
    for name in columns[0]:
        row(name, *(column.get(name, "") for column in columns))


arguments = argparse.ArgumentParser(description=f"{__doc__} Other options go to `atc run`.")
arguments.add_argument("--data-dir", type=Path, required=True, help="holds nlpcc2014/, hotel/ and shopping/")
arguments.add_argument("--out", type=Path, required=True)
arguments.add_argument("--only", choices=["nlpcc2014", "hotel"], help="hotel needs the other's run in --out")
options, others = arguments.parse_known_args()
if options.only != "hotel":
    nlpcc(options.out / "nlpcc2014")
if options.only != "nlpcc2014":
    if not (saved := list(options.out.resolve().glob("nlpcc2014/pretrained/*/elmo.safetensors"))):
        arguments.error(f"{options.out} holds no ELMo of the NLPCC run. Leave out --only.")
    hotel(options.out, max(saved, key=lambda file: file.stat().st_mtime))

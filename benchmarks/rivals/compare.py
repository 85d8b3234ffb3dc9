"""`atc fit` beside its rivals, one process at a time, each timed from its start to its saved predictions.

Results are kept under --out, so the same command carries on where it stopped.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import tasks

from atc.data.task import load_task
from atc.recipe.load import load_recipe

HERE = Path(__file__).parent
RIVALS = {
    "svm": "TF-IDF + SVM",
    "minilm": "MiniLM + regression",
    "fasttext": "fastText autotune",
    "autogluon": "AutoGluon Tabular",
    "setfit": "SetFit",
    "multimodal": "AutoGluon MultiModal",
}
# These spend whatever time they are given, so --search-seconds can cap them.
SEARCHERS = ("fasttext", "setfit", "multimodal")
SINGLE_LABEL = ("autogluon", "setfit", "multimodal")


def timed(command, log):
    started = time.monotonic()
    with log.open("w") as file:
        status = subprocess.run([*map(str, command)], stdout=file, stderr=subprocess.STDOUT).returncode
    if status:
        sys.exit(f"A run failed; see {log}")
    return time.monotonic() - started


def run_rival(system, benchmark, budget, folder, options):
    task, answers = folder / "task.json", folder / f"{system}.predicted"
    task.write_text(json.dumps(benchmark.for_rivals))
    command = [options.rival_python, HERE / "systems.py", system, task, budget, answers]
    seconds = timed(command, folder / f"{system}.log")
    return {"seconds": seconds, "score": benchmark.score(json.loads(answers.read_bytes()))}


def dialogue_tables(name, folder, data_dir):
    """The competition keeps its test labels apart; `atc fit` takes them in the test table."""
    task = load_task(load_recipe(tasks.RECIPES / f"{name}.yaml"), data_dir)
    for part, dataset, labels in (("train", task.train, task.labels), ("test", task.test, task.test_labels)):
        corpus = dataset.corpus
        with (folder / f"{part}.csv").open("w", encoding="utf-8", newline="") as file:
            rows = zip(corpus.dialogue, corpus.speaker, corpus.text, labels[:, 0], strict=True)
            csv.writer(file).writerows([("Dialogue_id", "Speaker", "Sentence", "Label"), *rows])
    return folder / "train.csv", folder / "test.csv"


def run_atc(name, budget, folder, options):
    dialogues = name.startswith("ccl")
    train, test = dialogue_tables(name, folder, options.data_dir) if dialogues else tasks.tables(name, options.data_dir)
    run, atc = folder / f"atc-{budget}", [sys.executable, "-P", "-m", "atc"]
    if run.exists():
        sys.exit(f"{run} exists, and would lend the run its finished work. Delete it.")
    command = [*atc, "fit", train, "--test", test, "--time-budget", budget, "--out", run]
    seconds = timed([*command, *["--metric", "ccl"] * dialogues], folder / f"atc-{budget}.log")
    board = json.loads(subprocess.check_output([*atc, "leaderboard", run, "--json"]))
    stack = next(row for row in board if row["model"] == "stack")
    return {"seconds": seconds, "score": stack["test"], "oof": stack["oof"]}


def measure(name, options):
    folder, budgets = options.out / name, tasks.BUDGETS[name]
    folder.mkdir(parents=True, exist_ok=True)
    benchmark = tasks.load(name, options.data_dir)

    def once(system, budget, run):
        path = folder / f"{system}-{budget}.json"
        if not path.exists():
            path.write_text(json.dumps({"data": name, "system": system, "budget": budget} | run()))
            print(path.read_text(), file=sys.stderr, flush=True)

    for system in (system for system in options.systems if system in RIVALS):
        if len(benchmark.truth.heads) == 1 or system not in SINGLE_LABEL:
            budget = min(budgets[-1], options.search_seconds) if system in SEARCHERS else budgets[-1]
            once(system, budget, lambda: run_rival(system, benchmark, budget, folder, options))  # noqa: B023
    # A budget holds within 10%, so an eleventh keeps a run inside a tenth.
    tenths = [int(json.loads(path.read_bytes())["seconds"] / 11) for path in folder.glob("autogluon-*.json")]
    for budget in (*tenths, *budgets) if "atc" in options.systems else ():
        if budget <= options.atc_seconds:
            once("atc", budget, lambda: run_atc(name, budget, folder, options))  # noqa: B023


def plot(results, path):
    from matplotlib import pyplot

    names = [name for name in tasks.BUDGETS if any(row["data"] == name for row in results)]
    figure, panels = pyplot.subplots(2, 3, figsize=(11, 6.4), layout="constrained")
    lines = {}
    for panel, name in zip(panels.flat, names, strict=False):
        for number, (system, title) in enumerate({"atc": "atc fit", **RIVALS}.items()):
            points = sorted((r["seconds"], r["score"]) for r in results if (r["data"], r["system"]) == (name, system))
            if points:
                [lines[title]] = panel.plot(*zip(*points, strict=True), marker="osD^vPX"[number], color=f"C{number}")
        panel.set(title=name, xscale="log", xlim=(1.5, 1000), xlabel="seconds", ylabel="test score")
        panel.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/rivals"))
    parser.add_argument("--rival-python", default=sys.executable, help="A Python that has the rivals installed.")
    parser.add_argument("--data", nargs="+", choices=tasks.BUDGETS, default=list(tasks.BUDGETS))
    parser.add_argument("--systems", nargs="*", choices=["atc", *RIVALS], default=["atc", *RIVALS])
    parser.add_argument("--search-seconds", type=int, default=3600, help="A cap for rivals that use all their time.")
    parser.add_argument("--atc-seconds", type=int, default=3600, help="Leave out atc's budgets above this.")
    options = parser.parse_args()
    for name in options.data:
        measure(name, options)
    results = [json.loads(path.read_bytes()) for path in sorted(options.out.glob("*/*-*.json"))]
    print("| Data | System | Budget | Seconds | Test score |\n|---|---|--:|--:|--:|")
    for row in sorted(results, key=lambda row: (row["data"], row["system"], row["budget"])):
        print("| {data} | {system} | {budget} | {seconds:.0f} | {score:.4f} |".format(**row))
    plot(results, options.out / "rivals.png")

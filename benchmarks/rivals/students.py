"""A distilled student beside its rival, from strings to labels, taking turns in one process.

An n-gram student meets TF-IDF + SVM, and an encoder student MiniLM + regression.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import systems
import tasks

import atc
from atc.run.folder import RunFolder

ROWS_A_CLASS = 10


def rival_of(student, task):
    if student == "ngram_student":
        return "TF-IDF + SVM", systems.fitted_svm(task)
    # Only its speed is measured here, which does not depend on how many rows it was fitted on.
    labels = np.array(task["labels"])
    rows = np.concatenate([np.flatnonzero(labels == label)[:ROWS_A_CLASS] for label in np.unique(labels)])
    few = {"train": {"text": [task["train"]["text"][row] for row in rows]}, "labels": labels[rows]}
    return "MiniLM + regression", systems.fitted_minilm(task | few)


def table(benchmark, columns, rows):
    """Test rows under the run's column names."""
    test = benchmark.for_rivals["test"]
    cells = {columns.text[0]: test["text"]}
    if columns.dialogue:
        cells |= {columns.speaker: test["speaker"], columns.dialogue: [*map(str, benchmark.truth.dialogue)]}
    return {name: [column[row] for row in rows] for name, column in cells.items()}


def medians(calls, laps):
    """Each call's median seconds, after one lap to warm up."""
    seconds = [[timeit.timeit(call, "gc.enable()", number=1) for call in calls] for _ in range(1 + laps)]
    return [statistics.median(own) for own in zip(*seconds[1:], strict=True)]


def start_seconds(bundle, row):
    """From the start of a process to its end, with one answer, by the command and by Python."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "row.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([row.keys(), row.values()])
        commands = (
            ["-m", "atc", "predict", bundle, path],
            ["-c", f"import atc; print(atc.load({str(bundle)!r}).predict({row!r}))"],
        )
        runs = [
            lambda own=own: subprocess.run([sys.executable, *own], check=True, capture_output=True) for own in commands
        ]
        return medians(runs, 3)


def compare(name, bundle, options):
    benchmark, model, manifest = tasks.load(name, options.data_dir), atc.load(bundle), RunFolder(bundle).manifest()
    task, [student], classes = benchmark.for_rivals, manifest.members, benchmark.truth.heads[0].classes
    title, rival = rival_of(student, task)
    count = len(task["test"]["text"])
    whole = table(benchmark, manifest.columns, range(count))
    scores = [f"{benchmark.score([classes.index(str(label)) for label in model.predict(whole)]):.4f}", ""]
    if student == "ngram_student":
        scores[1] = f"{benchmark.score(rival(task['test'])):.4f}"

    size = min(count, options.rows or count)
    rows = range(size) if manifest.columns.dialogue else np.arange(size) * count // size
    ours = table(benchmark, manifest.columns, rows)
    theirs = {"text": ours[manifest.columns.text[0]]}
    batch = medians([lambda: model.predict(ours), lambda: rival(theirs)], options.laps)
    singles = [dict(zip(ours, cells, strict=True)) for cells in zip(*ours.values(), strict=True)][:: 1 + size // 50]
    calls = [lambda row=row: model.predict(row) for row in singles]
    one = [statistics.median(medians(calls, 1))]
    one.append(
        statistics.median(
            medians([lambda row=row: rival({"text": [row[manifest.columns.text[0]]]}) for row in singles], 1)
        )
    )

    print(f"{name}, {size:,} rows")
    for who, score, seconds, single in zip((student, title), scores, batch, one, strict=True):
        print(f"  {who:20} {score:>7} {size / seconds:10,.0f} rows/s {1000 * single:7.2f} ms for one text")
    print(f"  ratio {batch[1] / batch[0]:.1f}")
    if student == "ngram_student":
        print("  first answer: {:.2f} s by the command, {:.2f} s by Python".format(*start_seconds(bundle, singles[0])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["banking77", "nlpcc2014", "ccl2020-en", "ccl2020-zh"])
    parser.add_argument("bundle", type=Path, help="from `atc export --distill` of a run that compare.py made")
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--rows", type=int, help="test rows to time; else all")
    parser.add_argument("--laps", type=int, default=7)
    options = parser.parse_args()
    compare(options.name, options.bundle, options)

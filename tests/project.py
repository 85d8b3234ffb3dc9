"""A folder with made-up dialogues and a recipe, and the command line run inside it."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import warm
from ruamel.yaml import YAML

from atc.run import forks

COLUMNS = ["id", "scene", "turn", "who", "line", "funny"]
DATA = {"id": "id", "dialogue": "scene", "order": "turn", "speaker": "who", "text": "line", "label": "funny"}
FILLER = ["we", "they", "saw", "the", "near", "old", "small", "house", "road", "today", "again"]

# A quick model to build test plugins from: `{body}` goes inside the class.
COUNTING = """
import os, signal, time
from pathlib import Path
import numpy as np
import atc


class Counting(atc.Model):
    name = "{name}"
    trials = 0

    class Params(atc.Params):
        smoothing: float = atc.tuned(1.0, 0.1, 10, log=True)

    def learn(self, texts, labels):
        self.counts = {{}}
        for text, row in zip(texts.text, labels):
            for word in text.split():
                counts = self.counts.setdefault(word, [0] * self.heads.width)
                for block, label in zip(self.heads.blocks, row):
                    counts[block.start + label] += int(label >= 0)

    def fit(self, texts, labels, dev):
        self.learn(texts, labels)

    def guess(self, texts):
        logits = np.zeros((len(texts), self.heads.width))
        for row, text in enumerate(texts.text):
            for word in text.split():
                logits[row] += np.log(np.array(self.counts.get(word, 0)) + self.params.smoothing)
        return self.heads.softmax(logits)

    def predict(self, texts):
        return self.guess(texts)

{body}


@atc.hookimpl
def atc_models():
    return [Counting]
"""


def dialogues(scenes, seed):
    """A turn is mostly funny if it says "great", or follows a turn that says "red"."""
    random, rows = np.random.default_rng(seed), []
    for scene in range(scenes):
        set_up = False
        for turn in range(random.integers(4, 10)):
            great, red = random.random(2) < 0.22
            words = random.permutation(
                [*random.choice(FILLER, random.integers(2, 6)), *["great"] * int(great), *["red"] * int(red)]
            )
            funny = (great or set_up) != (random.random() < 0.08)
            rows.append(
                [
                    str(len(rows)),
                    str(scene),
                    str(turn),
                    str(random.choice(["A", "B", "C"])),
                    " ".join(words),
                    str(int(funny)),
                ]
            )
            set_up = red
    return rows


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


class Project:
    def __init__(self, path):
        self.path = path
        self.train, self.test = dialogues(60, 0), dialogues(20, 1)
        self.table("train.csv", self.train)
        self.table("test.csv", self.test)

    def __truediv__(self, name):
        return self.path / name

    def table(self, name, rows, columns=COLUMNS):
        with (self / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([columns, *rows])

    def recipe(self, file="recipe.yaml", data=None, **keys):
        defaults = {"metric": "ccl", "folds": 4, "tuning": {"trials": 0}, "models": ["linear"]}
        data = {"train": "train.csv", "test": "test.csv"} | DATA | (data or {})
        YAML().dump({"data": {k: v for k, v in data.items() if v is not None}} | defaults | keys, self / file)

    def plugin(self, name, body=""):
        (self / f"{name}.py").write_text(COUNTING.format(name=name, body=body), "utf-8")

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "atc", *map(str, arguments)],
            cwd=self.path,
            env=os.environ | {"COLUMNS": "80"} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def atc(self, *arguments, status=0, **environment):
        """Run a command to its end. Only a `PYTHON...` variable makes it start an interpreter of its own."""
        if forks.AVAILABLE and not any(name.startswith("PYTHON") for name in environment):
            done = warm.run([*map(str, arguments)], self.path, os.environ | {"COLUMNS": "80"} | environment)
        else:
            process = self.start(*arguments, **environment)
            try:
                printed = process.communicate(timeout=warm.SECONDS)
            finally:
                process.kill()
            done = subprocess.CompletedProcess(arguments, process.returncode, *printed)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def refusal(self, *arguments, **environment):
        """The message of a command that must stop without a traceback."""
        message = self.atc(*arguments, status=2, **environment).stderr
        assert "Traceback" not in message
        return message

    def board(self, run="runs/recipe", *options):
        return {row["model"]: row for row in json.loads(self.atc("leaderboard", run, "--json", *options).stdout)}

    def results(self, run="runs/recipe"):
        from atc.report.runs import Run

        return Run(self / run).results

    def fits(self, run="runs/recipe"):
        """When each stored fit was written."""
        return {path.parent.name: path.stat().st_mtime_ns for path in (self / run).glob("*/[!.]*/fit.json")}

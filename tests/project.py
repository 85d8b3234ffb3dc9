"""A folder with made-up dialogues and a recipe, and the command line run inside it."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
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
# The first fit to find a file `trap` beside its plugin starts a child, and hangs in C without letting its other threads run.
TRAPPED = """
    def fit(self, texts, labels, dev):
        import ctypes, subprocess
        here = Path(__file__).parent
        try:
            (here / "trap").unlink()
        except FileNotFoundError:
            return self.learn(texts, labels)
        (here / f"hanging {os.getpid()} {subprocess.Popen(['sleep', '600']).pid}").touch()
        ctypes.PyDLL(None).sleep(600)
"""
# Its fits claim the GPU that they see, and wait until two have been in use at once.
ON_GPU = """
    @classmethod
    def choose_device(cls, requested):
        return "cuda"

    def fit(self, texts, labels, dev):
        here, gpu = Path(__file__).parent, os.environ["CUDA_VISIBLE_DEVICES"]
        (claim := here / f"claim {gpu}").touch(exist_ok=False)
        while not (here / "both").exists():
            if len(list(here.glob("claim *"))) == 2:
                (here / "both").touch()
            time.sleep(0.01)
        print("on GPU", gpu)
        time.sleep(0.1)
        claim.unlink()
        self.learn(texts, labels)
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


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def same_results(first, second):
    return all(
        a.proba.keys() == b.proba.keys() and all(np.array_equal(a.proba[name], b.proba[name]) for name in a.proba)
        for a, b in ((first.oof, second.oof), (first.test, second.test))
    )


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def private_mount(folder, size):
    """What to put before a command, so that for it alone `folder` is an empty disk of that size."""
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return prefix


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

    def hanging(self):
        """Wait for a `TRAPPED` fit. Returns its process and its child."""
        wait_for(lambda: any(self.path.glob("hanging *")))
        [file] = self.path.glob("hanging *")
        file.unlink()
        return [*map(int, file.name.split()[1:])]

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "atc", *map(str, arguments)],
            cwd=self.path,
            env=os.environ | {"COLUMNS": "80"} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def background(self, *arguments, **environment):
        """Like `start`, but only a `PYTHON...` variable makes it pay for an interpreter of its own."""
        if not forks.AVAILABLE or any(name.startswith("PYTHON") for name in environment):
            return self.start(*arguments, **environment)
        return warm.Command(["atc", *arguments], self.path, os.environ | {"COLUMNS": "80"} | environment)

    def atc(self, *arguments, status=0, **environment):
        process = self.background(*arguments, **environment)
        try:
            stdout, stderr = process.communicate(timeout=warm.SECONDS)
        finally:
            process.kill()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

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

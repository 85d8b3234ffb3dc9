"""Kill a small run at random moments. Each must resume to the uninterrupted result, and repeat no finished fit."""

import argparse
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from atc.recipe.shipped import copy_recipe

PRIOR = """
import numpy as np
import atc


class Prior(atc.Model):
    name = "prior"

    def fit(self, texts, labels, dev):
        self.prior = self.heads.prior(labels)

    def predict(self, texts):
        return np.tile(self.prior, (len(texts), 1))


@atc.hookimpl
def atc_models():
    return [Prior]
"""
# A repeated fit would be thrown away unseen, as its folder exists, so every job that fits is logged where it starts.
PLUGIN = f"""{PRIOR}
from atc.run.jobs import Fit


def logged(job, site, execute=Fit.execute):
    with (site.folder.parent / "fitted.log").open("a") as log:
        print(job.out.relative_to(site.folder).as_posix(), file=log)
    return execute(job, site)


Fit.execute = logged
"""
RECIPE = """
extends: humor.yaml
plugins: [logged.py]
folds: 3
tuning: {trials: 3, folds: 2}
"""
MODELS = ("--models", "linear,naive_bayes,prior")
LONGEST_WAIT = 0.1


class Outcome(NamedTuple):
    stage: str
    kept: int
    faults: list[str]


def fits(run):
    return {path.parent.relative_to(run).as_posix() for path in run.glob("*/[!.]*/fit.json")}


def result(run):
    """Everything but the timings: every probability and decision, the trials, the scores and the submission."""
    manifest = json.loads((run / "run.json").read_bytes())
    for record in manifest["models"]:
        del record["seconds"], record["rows_per_second"], record["bytes"]
    files = [run / "submission.csv", *run.glob("results/*/*")]
    return manifest, {file.relative_to(run): file.read_bytes() for file in files}


def stage(run, everything):
    done = fits(run)
    if (run / "run.json").exists():
        return "after saving"
    if done == everything:
        return "predicting or stacking"
    return "fitting folds" if any(run.glob("fits/*")) else "tuning" if done else "before the first fit"


def stored(run):
    """How many features, fits, predictions and other parts the folder holds."""
    return sum(1 for _ in run.glob("*/[!.]*"))


def kill_and_resume(folder, start, seeds, options=()):
    """`start` begins an atc command in `folder`. Each seed draws a moment: some stored parts, and then a short wait.

    The clock alone would put the moments elsewhere whenever the machine's load changes.
    """
    run, log = folder / "run", folder / "fitted.log"
    command = ("run", "recipe.yaml", "--out", "run", *options)

    def finish():
        log.write_text("")
        process = start(*command)
        printed = process.communicate()
        return [f"failed: {printed[1]}"] * bool(process.returncode)

    def killed(draw):
        """False if the run ended first."""
        shutil.rmtree(run, ignore_errors=True)
        process, wanted = start(*command), draw.randint(0, parts)
        while stored(run) < wanted and process.poll() is None:
            time.sleep(0.02)
        time.sleep(draw.uniform(0, LONGEST_WAIT))
        if process.poll() is None:
            process.send_signal(signal.SIGKILL)
        printed = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), printed
        return bool(process.returncode)

    assert not (faults := finish()), faults
    expected, everything, parts = result(run), fits(run), stored(run)
    assert set(log.read_text().split()) == everything
    for draw in map(random.Random, seeds):
        while not killed(draw):
            pass
        reached, kept = stage(run, everything), fits(run)
        faults = finish() or ["another result"] * (result(run) != expected)
        faults += [f"{name} was fitted again" for name in kept & set(log.read_text().split())]
        faults += [f"{path.name} was left" for path in run.rglob(".partial-*")]
        yield Outcome(reached, len(kept), faults)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--kills", type=int, default=50)
    arguments.add_argument("--seed", type=int, default=0, help="of the first kill; the others count on from it")
    options, outcomes = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy_recipe("humor", folder)
        (folder / "logged.py").write_text(PLUGIN)
        (folder / "recipe.yaml").write_text(RECIPE)

        def start(*command):
            pipe = subprocess.PIPE
            return subprocess.Popen([sys.executable, "-m", "atc", *command], cwd=folder, stdout=pipe, stderr=pipe)

        for outcome in kill_and_resume(folder, start, range(options.seed, options.seed + options.kills), MODELS):
            print(f"{outcome.stage}, {outcome.kept} fits done: {'; '.join(outcome.faults) or 'resumed'}", flush=True)
            outcomes.append(outcome)
    print("== killed", ", ".join(f"{n} {when}" for when, n in Counter(one.stage for one in outcomes).items()))
    failed = sum(bool(outcome.faults) for outcome in outcomes)
    print(f"== {len(outcomes) - failed} of {len(outcomes)} resumed to the same result and repeated no fit")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()

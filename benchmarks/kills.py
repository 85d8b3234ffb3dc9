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
from itertools import count, pairwise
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
STAGES = ("before the first fit", "tuning", "fitting folds", "predicting", "stacking", "saving", "after saving")
# What ends each stage from tuning to saving: a folder that has all its parts, or a name that appears.
COUNTED, MARKS = ("trials", "fits", "tests"), ("results", "run.json")
POLL_SECONDS = 0.002
ATTEMPTS = 3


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


def stored(run):
    """How many finished parts of each kind the folder holds."""
    parts = Counter({kind: sum(1 for _ in run.glob(f"{kind}/[!.]*")) for kind in COUNTED})
    return parts + Counter(name for name in MARKS if (run / name).exists())


def stage(parts, whole):
    """The number of the first stage that has work left. Models overlap, so later ones may have begun."""
    ended = [parts.total() > 0, *(parts[kind] == whole[kind] for kind in (*COUNTED, *MARKS))]
    return [*ended, False].index(False)


def kill_and_resume(folder, start, seeds, options=()):
    """`start` begins an atc command in `folder`. Seeds take the stages in turn, and each draws a moment within its own.

    Moments drawn over the whole run would all but miss the short stages at its end.
    """
    run, log = folder / "run", folder / "fitted.log"
    command = ("run", "recipe.yaml", "--out", "run", *options)

    def watched(process):
        while process.poll() is None:
            yield stored(run)
            time.sleep(POLL_SECONDS)

    def failure(process):
        printed = process.communicate()
        return [f"failed: {printed[1]}"] * (process.returncode not in (0, -signal.SIGKILL))

    def killed(wanted, wait):
        """False if the run ended first."""
        shutil.rmtree(run, ignore_errors=True)
        process = start(*command)
        if any(stage(parts, whole) >= wanted for parts in watched(process)):
            time.sleep(wait)
        if process.poll() is None:
            process.send_signal(signal.SIGKILL)
        assert not (faults := failure(process)), faults
        return bool(process.returncode)

    process = start(*command)
    timeline = [(time.monotonic(), parts) for parts in watched(process)]
    assert not (faults := failure(process)), faults
    expected, whole, seconds = result(run), stored(run), Counter()
    assert set(log.read_text().split()) == fits(run)
    for (began, parts), (ended, _) in pairwise(timeline):
        seconds[stage(parts, whole)] += ended - began
    for seed in seeds:
        wanted = seed % len(STAGES)
        wait = random.Random(seed).uniform(0, seconds[wanted])
        # No two runs keep the same pace, so a kill that came too late is tried again sooner.
        for attempt in count(1):
            if killed(wanted, wait) and ((reached := stage(stored(run), whole)) == wanted or attempt >= ATTEMPTS):
                break
            wait, wanted = wait / 2, wanted - (attempt > ATTEMPTS)
        kept = fits(run)
        log.write_text("")
        faults = failure(start(*command)) or ["another result"] * (result(run) != expected)
        faults += [f"{name} was fitted again" for name in kept & set(log.read_text().split())]
        faults += [f"{path.name} was left" for path in run.rglob(".partial-*")]
        yield Outcome(STAGES[reached], len(kept), faults)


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

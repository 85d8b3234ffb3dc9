"""What the benchmarks share: the data, a fresh feature store, and the command line with its time and memory."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import atc
from atc.data.task import load_task
from atc.plugin.store import FeatureStore
from atc.recipe.load import load_recipe

RECIPES = Path(__file__).resolve().parent.parent / "recipes"


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data-dir", type=Path, help="holds the CCL2020 files; else they are downloaded")
    return arguments


def recipe(language):
    return RECIPES / f"ccl2020-{language}.yaml"


def ccl_task(language, data_dir):
    return load_task(load_recipe(recipe(language)), data_dir)


@contextmanager
def fresh_texts(corpus, window=(0, 0), threads=1):
    """A corpus with nothing cached."""
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(Path(folder, "features"), Path(folder, "cache"), corpus.digest, corpus, threads=threads)
        yield store.texts(corpus, atc.Window(*window))


def load_jieba():
    """No measurement should pay for reading its dictionary."""
    atc.Segmenter().split(["字典"])


def timed(action):
    started = time.perf_counter()
    return action(), time.perf_counter() - started


def run_atc(*arguments, data_dir=None):
    """Run a command. Returns its seconds, and the peak of the resident memory of all its processes, in GB."""
    command = [sys.executable, "-m", "atc", *map(str, arguments), *(["--data-dir", data_dir] if data_dir else [])]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.2):
                raise subprocess.CalledProcessError(status, command)
            return time.perf_counter() - started, peak / 1e9

"""What a job's scheduling costs, locally and on Dask; and from finished runs' job times, what more cores would gain."""

import argparse
import heapq
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from distributed import LocalCluster
from kills import PRIOR

import atc
from atc.data.task import load_task
from atc.ensemble.decisions import Judge
from atc.plugin.discovery import discover
from atc.plugin.store import Usage
from atc.recipe.load import load_recipe
from atc.recipe.shipped import copy_recipe
from atc.report.runs import Run
from atc.run.pool import PATIENCE_SECONDS
from atc.run.scoring import score_run
from atc.run.tuning import WAVE

FEW_SEEDS, MANY_SEEDS, JOBS_A_SEED, CORES = 1, 16, 20, 2


def overhead(folder, *options):
    """Seconds that a run takes to start and end, and that a job which does nothing holds its core."""

    def seconds(seeds):
        with tempfile.TemporaryDirectory() as out:
            command = ["run", "humor.yaml", "--plugin", "prior.py", "--models", "prior", "--out", out, *options]
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "atc", *command, "--set", f"models.prior.seeds={seeds}"],
                cwd=folder,
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - started

    few, many = (statistics.median(seconds(seeds) for _ in range(3)) for seeds in (FEW_SEEDS, MANY_SEEDS))
    each = (many - few) / (MANY_SEEDS - FEW_SEEDS) / JOBS_A_SEED
    return few - each * FEW_SEEDS * JOBS_A_SEED, each * CORES


@dataclass(eq=False)
class Job:
    """`seconds` are core-seconds. A `wide` job spreads them over all the cores of one machine."""

    name: str
    seconds: float
    after: list["Job"] = field(default_factory=list)
    wide: bool = False


def jobs_of(run):
    """The run's work in the runner's order: features, trials, folds, the test rows' features, predictions."""
    kinds, wide = [atc.Feature], set()
    for kind in kinds:
        kinds += kind.__subclasses__()
        wide |= {kind.__name__} if kind.parallel else set()
    test_rows = len(run.results.test.ids) if run.results.test else 0
    features, jobs = {}, []

    def feature(name, seconds, after):
        kind = name.partition("-")[0]
        return features.setdefault(name, Job(f"the feature {kind}", seconds, after, kind in wide))

    for record in filter(lambda record: record.fits, run.manifest.models):
        reports, usage, last = run.reports(record), Usage(), []
        for report in reports:
            usage.add(report.usage)
        shared = usage.fitting | usage.transforming
        for name, seconds in shared.items():
            last = [feature(name, seconds, last)]
        tuning = max(0, record.seconds - sum(shared.values()) - sum(report.seconds for report in reports))
        for _ in range(math.ceil(len(record.trials) / WAVE)):
            last = [Job(f"tuning {record.name}", tuning / len(record.trials), last) for _ in range(WAVE)]
            jobs += last
        last = [Job(f"a fit of {record.name}", report.seconds, last) for report in reports]
        jobs += last
        if test_rows:
            # A fit does not say what its features took on the test rows, so that is scaled from the training rows.
            for name, seconds in usage.transforming.items():
                last = [feature(f"{name} test", seconds * test_rows / run.manifest.rows, last)]
            jobs += [Job(f"predicting {record.name}", report.seconds_a_row * test_rows, last) for report in reports]
    return [*features.values(), *jobs]


def simulate(jobs, machines, cores, each):
    """The time that the jobs take if each starts as soon as it can, and the longest chain's longest step."""
    free, waiting, running, chains, now = [cores] * machines, list(jobs), [], {}, 0.0
    while waiting or running:
        closed = set()
        for job in [job for job in waiting if all(other in chains for other in job.after)]:
            if len(closed) == machines:
                break
            machine, need = max(set(range(machines)) - closed, key=free.__getitem__), cores if job.wide else 1
            if 2 * free[machine] > need and running and running[0][0] - now > PATIENCE_SECONDS:
                need = min(need, free[machine])
            if free[machine] < need:
                closed.add(machine)
                continue
            free[machine] -= need
            waiting.remove(job)
            seconds = job.seconds / need + each
            heapq.heappush(running, (now + seconds, jobs.index(job), seconds, machine, need))
        now, number, seconds, machine, need = heapq.heappop(running)
        job = jobs[number]
        free[machine] += need
        before = max((chains[other] for other in job.after), key=lambda chain: sum(chain.values()), default={})
        chains[job] = before | {job.name: before.get(job.name, 0) + seconds}
    longest = max(chains.values(), key=lambda chain: sum(chain.values()))
    return now, max(longest.items(), key=lambda step: step[1])


def serial_seconds(run):
    """Reading and stacking, which the runner does alone."""
    started = time.process_time()
    loaded = load_recipe(run.folder / "recipe.yaml")
    load_task(loaded, None)
    oof, test = (
        rows and replace(rows, proba={name: rows.proba[name] for name in run.manifest.members}, predicted={})
        for rows in (run.results.oof, run.results.test)
    )
    with tempfile.TemporaryDirectory() as folder:
        judge = Judge(discover().metrics[run.manifest.metric], loaded.recipe.class_biases)
        score_run(Path(folder), judge, loaded.recipe.ensembles, oof, test, ())
    return time.process_time() - started


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("runs", nargs="*", type=Path, help="folders that `atc fit` wrote, on two cores")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy_recipe("humor", Path(folder))
        Path(folder, "prior.py").write_text(PRIOR)
        costs = {"local": overhead(folder, "--workers", str(CORES))}
        settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with LocalCluster(n_workers=CORES, threads_per_worker=1, **settings) as cluster:
            costs["Dask"] = overhead(folder, "--cluster", cluster.scheduler_address)
    for name, (floor, each) in costs.items():
        print(f"== {name}: {floor:.2f} s a run, {1000 * each:.1f} ms a job")
    for path in options.runs:
        run = Run(path)
        serial, jobs = serial_seconds(run), jobs_of(run)
        floor, each = costs["local"]
        base = floor + serial + simulate(jobs, 1, CORES, each)[0]
        print(f"== {path}: {len(jobs)} jobs, reading and stacking {serial:.1f} s, on {CORES} cores {base:.0f} s")
        for machines, cores in ((1, 8), (8, 8), (64, 1)):
            floor, each = costs["Dask"]
            seconds, (step, took) = simulate(jobs, machines, cores, each)
            total = floor + serial + seconds
            print(f"   {machines} x {cores} cores: {total:.0f} s, {base / total:.1f} times; {step} takes {took:.0f} s")


if __name__ == "__main__":
    main()

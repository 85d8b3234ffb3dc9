"""Several GPUs, which are faked, and a real Dask scheduler with two worker processes on the loopback address."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import dask
import psutil
import pytest
import warm
from distributed import Client
from project import ON_GPU, TRAPPED, has_ended, private_mount, same_results, wait_for

import atc
from atc.run import forks
from atc.run.cluster import _Cluster
from atc.run.gpus import Gpu, find_gpus

pytestmark = pytest.mark.skipif(not forks.AVAILABLE, reason="needs Linux")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder):
        self._folder, self._processes, self.file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0")
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def _start(self, command, *arguments, prefix=()):
        line = [f"distributed.cli.dask_{command}", *arguments, *LOOPBACK, "--scheduler-file", self.file]
        if prefix:
            self._processes.append(subprocess.Popen([*prefix, sys.executable, "-m", *line]))
        else:
            self._processes.append(warm.Command(line, self._folder, dict(os.environ)))
        return self._processes[-1]

    def add_worker(self, prefix=()):
        return self._start("worker", "--nthreads", "2", "--no-nanny", "--local-directory", self._folder, prefix=prefix)

    def workers(self, count):
        """The process of each worker, by address, once there are so many."""
        wait_for(lambda: len(self.client.nthreads()) == count)
        return self.client.run(os.getpid)

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.add_worker()
        cluster.add_worker()
        cluster.workers(2)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def setenv(cluster):
    """Sets a variable on some workers, for the length of a test."""
    names = []

    def set_on(workers, name, value):
        names.append(name)
        cluster.client.run(lambda: os.environ.update({name: value}), workers=list(workers))

    yield set_on
    cluster.client.run(lambda: [os.environ.pop(name, None) for name in names])


@pytest.fixture
def trapped(project):
    project.plugin("trapped", TRAPPED)
    project.recipe(plugins=["trapped.py"], models=["trapped", "linear"], tuning={"trials": 3})
    return project


@pytest.fixture
def two_gpus(project, monkeypatch):
    (tool := project / "nvidia-smi").write_text("#!/bin/sh\necho '0, GPU-a'\necho '1, GPU-b'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    project.plugin("heavy", ON_GPU)
    project.recipe(plugins=["heavy.py"], models=["heavy"], folds=6, job_timeout=60)
    return project


@pytest.mark.parametrize(
    ("visible", "device", "expected"),
    [
        (None, "auto", [Gpu("GPU-a", "0"), Gpu("GPU-b", "1")]),
        (None, "cuda:1", [Gpu("GPU-b")]),
        (None, "cpu", []),
        ("1, GPU-a", "cuda", [Gpu("GPU-b", "1"), Gpu("GPU-a", "GPU-a")]),
        ("1,-1,0", "auto", [Gpu("GPU-b")]),
        ("", "auto", []),
    ],
)
def test_the_gpus_are_those_that_cuda_and_the_device_leave(two_gpus, monkeypatch, visible, device, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert find_gpus(device) == expected


def test_each_local_gpu_gets_one_job_at_a_time(two_gpus):
    shown = two_gpus.atc("run", "recipe.yaml", "--workers", "4").stderr
    assert set(re.findall("on GPU (.*)", shown)) == {"0", "1"}


def test_workers_that_see_the_same_gpus_share_them(two_gpus, cluster, setenv):
    setenv(cluster.workers(2), "CUDA_VISIBLE_DEVICES", "0,1")
    shown = two_gpus.atc("run", "recipe.yaml", "--cluster", cluster.file).stderr
    assert "2 workers, 4 cores, 2 GPUs" in shown
    assert set(re.findall("on GPU (.*)", shown)) == {"0", "1"}


def test_a_hanging_job_is_stopped_on_its_worker(trapped, cluster):
    command = ("run", "recipe.yaml", "--models", "trapped", "--cluster", cluster.address)
    # A worker's first job waits for imports, which on a slow machine would pass the limit.
    trapped.atc(*command, "--out", "first", "--set", "tuning.trials=0")
    (trapped / "trap").touch()
    trapped.atc(*command, "--set", "job_timeout=3", status=1)
    assert "job_timeout" in trapped.board()["trapped"]["cause"]
    hanging = trapped.hanging()
    wait_for(lambda: all(map(has_ended, hanging)))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_nothing_running_on_the_workers(trapped, cluster, how):
    (trapped / "trap").touch()
    run = trapped.background("run", "recipe.yaml", "--cluster", cluster.address)
    hanging = trapped.hanging()
    run.send_signal(how)
    assert "Traceback" not in run.communicate()[1]
    assert how == signal.SIGKILL or has_ended(hanging[0])
    servers = [server for pid in cluster.workers(2).values() for server in psutil.Process(pid).children()]
    wait_for(lambda: all(map(has_ended, hanging)) and not any(server.children() for server in servers))


def refusal(project, cluster, **environment):
    message = project.refusal("run", "recipe.yaml", "--cluster", cluster.address, **environment)
    assert not project.fits()
    return message


def test_a_worker_that_lacks_a_plugin_is_named_before_training(project, cluster):
    project.plugin("mine")
    (info := project / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[atc]\nmine = mine\n")
    project.recipe(models=["linear", "mine"])
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(project.path))))
    message = refusal(project, cluster, PYTHONPATH=path)
    assert all(f"{address} lacks the plugin mine" in message for address in cluster.workers(2))


def test_a_worker_with_another_version_is_named_before_training(project, cluster):
    (info := project / "atc_automl-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: atc-automl\nVersion: 0.1\n")
    project.recipe()
    (old, good), path = cluster.workers(2), str(project.path)
    cluster.client.run(lambda: sys.path.insert(0, path), workers=[old])
    try:
        message = refusal(project, cluster)
    finally:
        cluster.client.run(lambda: sys.path.remove(path), workers=[old])
    assert (f"{old} has atc 0.1, not" in message, good in message) == (True, False)


def test_a_worker_that_lacks_what_the_others_have_is_named_and_what_all_lack_is_skipped(project, cluster, setenv):
    body = "    @classmethod\n    def prepare(cls, params, language):\n        if 'ENCODER' not in os.environ:\n"
    project.plugin("needy", body + "            raise atc.Skip('no encoder here')\n        return {}")
    project.recipe(plugins=["needy.py"], models=["needy", "linear"])
    project.atc("run", "recipe.yaml", "--cluster", cluster.address, "--out", "skipped")
    assert project.board("skipped")["needy"]["status"] == "skipped"
    poor, rich = cluster.workers(2)
    setenv([rich], "ENCODER", "1")
    assert f"{poor} cannot train needy, unlike other workers: no encoder here" in refusal(project, cluster)


def test_a_worker_that_cannot_see_the_folder_is_named_before_training(project, cluster):
    project.recipe()
    (project / "runs").mkdir()
    blind = cluster.add_worker(private_mount(project / "runs", "1m"))
    try:
        [address] = (address for address, pid in cluster.workers(3).items() if pid == blind.pid)
        assert f"{address} cannot see the run folder" in refusal(project, cluster)
    finally:
        blind.kill()
        cluster.workers(2)


def test_the_results_are_a_local_runs_also_when_a_worker_is_killed_mid_fold(trapped, cluster):
    trapped.atc("run", "recipe.yaml", "--out", "local")
    trapped.atc("run", "recipe.yaml", "--out", "whole", "--cluster", cluster.address)
    assert same_results(trapped.results("local"), trapped.results("whole"))

    # Tuning stays done, so the fit that hangs is a fold's.
    (trapped / "whole/fits").rename(trapped / "earlier")
    (trapped / "trap").touch()
    run = trapped.background("run", "recipe.yaml", "--out", "whole", "--cluster", cluster.address)
    hanging, workers = trapped.hanging(), cluster.workers(2).values()
    [victim] = (parent for parent in psutil.Process(hanging[0]).parents() if parent.pid in workers)
    victim.kill()
    shown = run.communicate()[1]
    cluster.add_worker()
    assert (run.returncode, "is lost" in shown) == (0, True), shown
    assert same_results(trapped.results("local"), trapped.results("whole"))
    wait_for(lambda: all(map(has_ended, hanging)))


def test_a_run_waits_for_a_worker_and_stops_when_the_scheduler_is_gone(trapped, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.client.close()
        message = trapped.refusal("run", "recipe.yaml", "--cluster", cluster.address, "--set", "job_timeout=0.5")
        assert "had no worker" in message
        (trapped / "trap").touch()
        run = trapped.background("run", "recipe.yaml", "--cluster", cluster.address)
        cluster.add_worker()
        hanging = trapped.hanging()
        cluster.scheduler.kill()
        shown = run.communicate()[1]
        assert (run.returncode, "scheduler is gone" in shown, "Traceback" in shown) == (2, True, False), shown
        assert "is lost" not in shown
        wait_for(lambda: all(map(has_ended, hanging)))
    finally:
        cluster.close()


def test_a_result_that_cannot_be_fetched_is_lost_but_a_tasks_own_error_is_raised():
    async def outcome(status):
        future = asyncio.Future()
        future.status = status
        future.set_exception(ConnectionResetError())
        return await _Cluster._outcome(None, SimpleNamespace(gone=asyncio.Future()), future)

    assert asyncio.run(outcome("finished")) is None
    with pytest.raises(ConnectionResetError):
        asyncio.run(outcome("error"))


def test_an_address_where_nothing_answers_or_a_missing_extra_is_a_clear_error(project, monkeypatch):
    rows = [{"text": row[4], "label": row[5]} for row in project.train]
    fit = partial(atc.fit, rows, text="text", label="label", models="naive_bayes", out=project / "run", verbose=False)
    with socket.socket() as reserved, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        reserved.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{reserved.getsockname()[1]}", "nonsense://127.0.0.1", str(project / "train.csv")):
            with pytest.raises(atc.AtcError, match="No Dask scheduler answers"):
                fit(cluster=address)
    with pytest.raises(atc.AtcError, match="no scheduler file"):
        fit(cluster=str(project / "scheduler.json"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(atc.AtcError, match=r"pip install.*\[cluster\]"):
        fit(cluster="127.0.0.1:1")

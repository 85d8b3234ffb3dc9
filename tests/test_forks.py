"""The fork server outlives a run. Its workers must be what new processes would be."""

import asyncio
import json
import os
import socket
from pathlib import Path

import psutil
import pytest
from project import has_ended, wait_for

from atc.run import forks
from atc.run.machine import Machine, Needs

pytestmark = pytest.mark.skipif(not forks.AVAILABLE, reason="needs Linux")
# Stands in for atc's worker, whose imports take a second, and tells what it finds.
WORKER = """
import json, os, sys, time
VERSION = {}

def main():
    for line in sys.stdin:
        found = dict(version=VERSION, forked=__name__ != "__main__", folder=os.getcwd(), umask=os.umask(0))
        found |= dict(offline=os.environ.get("HF_HUB_OFFLINE"), cores=sorted(os.sched_getaffinity(0)))
        print(json.dumps(found | dict(blocking=os.get_blocking(0), pid=os.getpid())), flush=True)
        time.sleep(600)

if __name__ == "__main__":
    main()
"""
SERVED = """
import sys, light
from atc.run import forks
forks.WORKER, sys.modules["atc.run.worker"] = "light", light
from atc.run.preloaded import main, preload
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "light.py").write_text(WORKER.format(1))
    (tmp_path / "served.py").write_text(SERVED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    server = forks.Server("served", os.environ)
    monkeypatch.setattr(forks, "_server", server)
    yield server
    server.close()


def ask():
    async def main():
        machine = Machine(60, print)
        try:
            return await machine.run("", Needs(), lambda *_: None)
        finally:
            await machine.close()

    return asyncio.run(main())


def test_a_worker_follows_what_changed_since_the_server_started_and_ends_with_it(server, tmp_path, monkeypatch):
    assert ask().items() >= {"version": 1, "forked": True}.items()

    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HF_HUB_OFFLINE", "changed")
    cores, umask = os.sched_getaffinity(0), os.umask(0o037)
    os.sched_setaffinity(0, [min(cores)])
    socket.setdefaulttimeout(60)
    try:
        expected = {"folder": str(folder), "offline": "changed", "umask": 0o037, "cores": [min(cores)]}
        assert ask().items() >= (expected | {"forked": True, "blocking": True}).items()
    finally:
        socket.setdefaulttimeout(None)
        os.sched_setaffinity(0, cores)
        os.umask(umask)

    with monkeypatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
        assert not ask()["forked"]
    assert ask()["forked"]
    (tmp_path / "light.py").write_text(WORKER.format(22))
    assert ask()["version"] == 22

    ours, theirs = socket.socketpair()
    with ours, theirs, forks.fork(server.requests, [theirs.fileno()] * 3, Path.cwd(), dict(os.environ)):
        ours.sendall(b"\n")
        with ours.makefile() as answers:
            busy = json.loads(answers.readline())["pid"]
        assert psutil.Process(busy).ppid() == server.process.pid
        server.close()
        wait_for(lambda: has_ended(busy))

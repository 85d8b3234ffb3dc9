"""The command line and its workers as copies of one process that has imported everything.

Each command still has a process, a folder and an environment of its own. It saves one to five seconds a command.
"""

import importlib
import json
import os
import runpy
import select
import socket
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from atc.run import forks

SECONDS = 180
# Not huggingface_hub, which reads its settings from the environment when it is imported.
LIBRARIES = (
    *(
        "atc.cli",
        "atc.run.worker",
        "atc.auto.fitting",
        "atc.report.page",
        "atc.report.progress",
        "atc.deploy.predictor",
    ),
    *("optuna", "scipy.optimize", "torch._dynamo", "sklearn.svm", "lightgbm", "skops.io", "distributed"),
)


def preload():
    import chardet

    from atc.plugin.discovery import discover
    from atc.plugin.source import code_digest

    for name in LIBRARIES:
        importlib.import_module(name)
    # Both keep what they read for their first call.
    chardet.detect(b"caf\xe9")
    for model in discover().models.values():
        code_digest(model)


def main():
    from atc.run import worker

    os.write(0, str(os.getpid()).encode())
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if not os.fork():
        ours.close()
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        forks.serve(theirs, worker.main)
        os._exit(0)
    theirs.close()
    forks.worker_server = lambda: ours
    sys.argv = json.loads(os.environ.pop("ATC_ARGUMENTS"))
    try:
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code or 0)


@cache
def _server():
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parent))))
    return forks.Server(__name__, os.environ | {"PYTHONPATH": path})


class Command:
    """`python -m` with as much of `Popen` as the tests use. Its standard input is empty, and closes when it ends."""

    def __init__(self, arguments, folder, environment):
        environment = environment | forks.WORKER_ENVIRONMENT | {"ATC_ARGUMENTS": json.dumps([*map(str, arguments)])}
        self._files = ExitStack()
        self._streams = [self._files.enter_context(os.fdopen(os.memfd_create(""), encoding="utf-8")) for _ in range(2)]
        self._ended, running = socket.socketpair()
        self._ended.shutdown(socket.SHUT_WR)
        with running:
            streams = [stream.fileno() for stream in (running, *self._streams)]
            self._lifeline = self._files.enter_context(forks.fork(_server().requests, streams, folder, environment))
        self.pid, self.returncode = int(self._files.enter_context(self._ended).recv(16)), None

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        if self.returncode is None:
            self._lifeline.shutdown(socket.SHUT_WR)
            self.returncode = int(self._lifeline.recv(16))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._ended], [], [], timeout)[0]:
            self.kill()
        return self.returncode

    def communicate(self, timeout=SECONDS):
        if self.poll(timeout) is None:
            raise TimeoutError
        with self._files:
            for stream in self._streams:
                stream.seek(0)
            return [stream.read() for stream in self._streams]

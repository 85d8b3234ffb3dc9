"""The command line and its workers as copies of one process that has imported everything.

Each command still has a process, a folder and an environment of its own. It saves one to five seconds a command.
"""

import importlib
import json
import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from atc.run import forks

SECONDS = 180
# Not huggingface_hub, which reads its settings from the environment when it is imported.
LIBRARIES = (
    *("atc.cli", "atc.auto.fitting", "atc.report.page", "atc.report.progress", "atc.deploy.predictor"),
    *("optuna", "scipy.optimize", "torch._dynamo", "sklearn.svm", "lightgbm", "skops.io"),
)


def preload():
    from atc.plugin.source import distributions
    from atc.run import worker

    worker.preload()
    distributions()
    for name in LIBRARIES:
        importlib.import_module(name)


def main():
    from atc import cli
    from atc.run import worker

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
        cli.main()
    except SystemExit as stop:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code or 0)


@cache
def _server():
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parent))))
    return forks.Server(__name__, os.environ | {"PYTHONPATH": path})


def run(arguments, folder, environment):
    environment = environment | forks.WORKER_ENVIRONMENT | {"ATC_ARGUMENTS": json.dumps(["atc", *arguments])}
    # Its standard input is empty, and closes when it ends.
    ended, running = socket.socketpair()
    ended.shutdown(socket.SHUT_WR)
    ended.settimeout(SECONDS)
    with ended, TemporaryFile("w+", encoding="utf-8") as out, TemporaryFile("w+", encoding="utf-8") as errors:
        with running:
            streams = [running.fileno(), out.fileno(), errors.fileno()]
            lifeline = forks.fork(_server().requests, streams, folder, environment)
        with lifeline:
            ended.recv(1)
            lifeline.shutdown(socket.SHUT_WR)
            status = int(lifeline.recv(16))
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), errors.read())

"""Time models in the environment that atc's workers train them in, with its settings for threads and the allocator."""

import os
import sys

from atc.run.forks import WORKER_ENVIRONMENT


def restart_as_a_worker():
    """The settings are read when a process starts."""
    if not WORKER_ENVIRONMENT.items() <= dict(os.environ).items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | WORKER_ENVIRONMENT)

"""Run a Python command, and watch the CPU time and resident memory of all its processes."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil


def _children_seconds():
    return os.times().children_user + os.times().children_system


class Watched:
    """`peak` is in GB. It is a sum, so pages that the processes share count once for each."""

    def __init__(self, *arguments):
        self.peak, self._before, self._seconds = 0, _children_seconds(), {}
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        command = [sys.executable, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | threads)
        self._family = [psutil.Process(self.process.pid)]
        threading.Thread(target=self._watch, daemon=True).start()

    def sample(self):
        resident = 0
        for one in self._family:
            with suppress(psutil.Error):
                resident += one.memory_info().rss
                self._seconds[one.pid] = sum(one.cpu_times()[:2])
        self.peak = max(self.peak, resident / 1e9)

    def _watch(self):
        while self.process.returncode is None:
            with suppress(psutil.Error):
                self._family = [self._family[0], *self._family[0].children(recursive=True)]
            for _ in range(20):
                self.sample()
                time.sleep(0.05)

    def finish(self, status=0):
        """Returns the CPU seconds, and what it printed."""
        printed = self.process.stdout.read()
        if self.process.wait() != status:
            raise subprocess.CalledProcessError(self.process.returncode, self.process.args)
        # The system's count is exact, but leaves out any process that its parent did not wait for.
        return max(_children_seconds() - self._before, sum(self._seconds.values())), printed

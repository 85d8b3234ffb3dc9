"""A fork server: one process pays for the imports, and workers are copies of it. It also ends them when atc ends.

It never computes, so no OpenMP thread or CUDA context is copied. The one in `multiprocessing` would run the user's
script again in every worker, and cannot be given an environment of its own.
"""

import atexit
import gc
import importlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# macOS's system libraries do not survive a fork, and Windows has none.
AVAILABLE = sys.platform == "linux"

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
WORKER_ENVIRONMENT = dict.fromkeys(_THREAD_SETTINGS, "1") | {
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8",
    # glibc would hand every large tensor back to the kernel, and fault its pages in again a moment later.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
# -P keeps the current folder, which may be someone else's run, off the import path.
PYTHON = (sys.executable, "-P", "-m")
WORKER = "atc.run.worker"


class Server:
    """Runs a module's `preload` once, and its `main` in every copy."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [*PYTHON, __name__, module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**environment, **WORKER_ENVIRONMENT},
                # Ctrl-C goes to the whole group, and it is for atc to decide what stops.
                process_group=0,
            )
        atexit.register(self.close)

    def close(self) -> None:
        """End it and all its copies. In a fork of the process that started it, it counts as ended and is left alone."""
        if self.process.poll() is None:
            self.requests.shutdown(socket.SHUT_WR)
            # It may still be importing.
            self.process.terminate()
            self.process.wait()
        self.requests.close()


_server: Server | None = None
_lock = threading.Lock()


def worker_server() -> socket.socket | None:
    """Where to ask for workers. The first call starts the server, and later runs of this process find it warm."""
    global _server
    if not AVAILABLE:
        return None
    with _lock:
        if not _server or _server.process.poll() is not None:
            _server = Server("atc.run.preloaded", os.environ)
        return _server.requests


def fork(server: socket.socket, streams: Sequence[int], folder: Path, environment: Mapping[str, str]) -> socket.socket:
    """Start a process on three standard streams, and return its lifeline.

    When that is shut down or closed, the process is killed with all that it started, and its exit status comes back.
    """
    lifeline, theirs = socket.socketpair()
    message = json.dumps([str(folder), environment, [*os.sched_getaffinity(0)], _umask()])
    with theirs:
        socket.send_fds(server, [message.encode()], [*streams, theirs.fileno()])
    return lifeline


def signal_all(server: socket.socket | None, number: int) -> None:
    """Signal a server's processes, and all that they started. Requests keep their order, as signals would not."""
    if server:
        with suppress(OSError):
            server.send(b"%d" % number)


def _umask() -> int | None:
    """`os.umask` cannot tell it without changing it for every thread."""
    with suppress(OSError):
        if found := re.search(rb"^Umask:\s*(\d+)", Path("/proc/self/status").read_bytes(), re.MULTILINE):
            return int(found[1], 8)
    return None


def serve(requests: socket.socket, main: Callable[[], object]) -> None:
    """Answer `fork` and `signal_all` until nobody can ask any more."""
    children: dict[int, int] = {}
    events = select.poll()
    events.register(requests, select.POLLIN)
    # Where whoever started atc ignores it, no exit status would be kept.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The copies must end first.
    signal.signal(signal.SIGTERM, lambda *_: requests.shutdown(socket.SHUT_RD))
    # The collector would touch, and so copy, every shared page.
    gc.freeze()
    while True:
        for ready, _ in events.poll():
            if ready in children:
                events.unregister(ready)
                _end(ready, children.pop(ready))
                continue
            message, descriptors, _, _ = socket.recv_fds(requests, 1 << 20, 4)
            if not message:
                for lifeline, child in children.items():
                    _end(lifeline, child)
                return
            if not descriptors:
                for child in children.values():
                    _signal(child, int(message))
                continue
            *streams, lifeline = descriptors
            if not (child := os.fork()):
                requests.close()
                _become(main, streams, [*descriptors, *children], *json.loads(message))
            # A copy that has become another program has seen to it already.
            with suppress(PermissionError):
                os.setpgid(child, child)
            children[lifeline] = child
            events.register(lifeline, select.POLLIN)
            for stream in streams:
                os.close(stream)


def _become(
    main: Callable[[], object],
    streams: list[int],
    inherited: list[int],
    folder: str,
    environment: dict[str, str],
    cores: list[int],
    umask: int | None,
) -> None:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            # After `socket.setdefaulttimeout`, sockets are made non-blocking.
            os.set_blocking(number, True)
        for descriptor in inherited:
            os.close(descriptor)
        # Under `sudo -u`, atc may stand in a folder that it could not enter.
        with suppress(PermissionError):
            os.chdir(folder)
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
        if umask is not None:
            os.umask(umask)
        os.environ.clear()
        os.environ.update(environment)
        main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _signal(child: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child, number)


def _end(lifeline: int, child: int) -> None:
    _signal(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(OSError):
        os.write(lifeline, str(status).encode())
    os.close(lifeline)


if __name__ == "__main__":
    # What fails here fails again in the first copy, where somebody reads it.
    with suppress(Exception):
        importlib.import_module(sys.argv[1]).preload()
    serve(socket.socket(fileno=os.dup(0)), lambda: importlib.import_module(sys.argv[1]).main())
    os._exit(0)

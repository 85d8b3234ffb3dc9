"""A worker process: reads orders from its standard input and answers on its standard output."""

import errno
import faulthandler
import gc
import json
import os
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, BinaryIO

from atc.errors import AtcError, Skip
from atc.plugin import progress
from atc.plugin.discovery import author_traceback
from atc.run.jobs import Order

_FULL = (errno.ENOSPC, errno.EDQUOT)


def _listen(orders: BinaryIO, inbox: "queue.Queue[bytes]") -> None:
    with suppress(ConnectionError):
        for line in orders:
            inbox.put(line)
    # The runner is gone, perhaps killed; an orphan must not go on computing.
    os._exit(0)


def _attempt(line: bytes) -> dict[str, Any]:
    try:
        return {"result": Order.model_validate_json(line).execute()}
    except Skip as skip:
        return {"skip": str(skip)}
    except AtcError as error:
        return {"failure": str(error)}
    except (Exception, SystemExit) as error:
        if getattr(error, "errno", None) in _FULL or any(os.strerror(code) in str(error) for code in _FULL):
            return {"disk_full": str(error)}
        return {
            "failure": f"{type(error).__name__}: {error}".strip().splitlines()[0],
            "traceback": author_traceback(error),
            "chance": isinstance(error, OSError | MemoryError),
        }


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable(all_threads=False)
    # A plugin may print or read; only these private copies carry the protocol.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if hasattr(os, "register_at_fork"):
        # A plugin's forked child would keep them open, and so hide this process's crash until `job_timeout`.
        os.register_at_fork(after_in_child=lambda: [os.dup2(0, stream.fileno()) for stream in (orders, answers)])
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lock, last = threading.Lock(), 0.0

    def answer(message: dict[str, Any]) -> None:
        with lock:
            print(json.dumps(message), file=answers, flush=True)

    def relay(activity: str, share: float) -> None:
        nonlocal last
        if time.monotonic() - last > 0.2:
            last = time.monotonic()
            answer({"progress": [activity, share]})

    progress.listeners.append(relay)
    inbox: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(orders, inbox), daemon=True).start()
    while True:
        line = inbox.get()
        started = time.monotonic()
        answer(_attempt(line))
        if time.monotonic() - started > 5:
            gc.collect()


if __name__ == "__main__":
    main()

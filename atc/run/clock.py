"""The clock of a run's budget and timeouts. Like its workers, it stands still from Ctrl-Z until `fg`."""

import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from atc.run.forks import signal_all

# The seconds spent suspended, and the time at which the clock stands. One value, as other threads wake first.
_suspension: tuple[float, float | None] = (0.0, None)


def now() -> float:
    lost, standing = _suspension
    return time.monotonic() - lost if standing is None else standing


def suspended() -> float:
    """The seconds for which it has stood still."""
    return _suspension[0]


@contextmanager
def suspendable(server: socket.socket | None) -> Iterator[None]:
    """The terminal does not reach a fork server's workers, so pass Ctrl-Z on. A program's own handler stays."""

    def suspend(number: int, _: object) -> None:
        global _suspension
        standing = now()
        _suspension = (0.0, standing)
        try:
            signal.signal(number, signal.SIG_DFL)
            signal_all(server, signal.SIGSTOP)
            signal.raise_signal(number)
        finally:
            _suspension = (time.monotonic() - standing, None)
            signal.signal(number, suspend)
            signal_all(server, signal.SIGCONT)

    may_handle = sys.platform != "win32" and threading.current_thread() is threading.main_thread()
    if not may_handle or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTSTP, suspend)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)

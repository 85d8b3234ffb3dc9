"""Stop cleanly when a scheduler or `timeout` ends the command."""

import signal
import sys


def exit_on_sigterm() -> None:
    """An exit, unlike the signal's own effect, removes what is half written."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

"""Show how far a plugin that works in this process says that it has come."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from atc.plugin.progress import listeners
from atc.report.progress import Progress
from atc.run.status import Activity, Status

_REFRESH_SECONDS = 0.25


@contextmanager
def relayed(progress: Progress) -> Iterator[None]:
    started = shown = time.monotonic()

    def advance(activity: str, share: float) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown > _REFRESH_SECONDS:
            shown = now
            doing = Activity(name="export", stage=activity, detail=f"{share:.0%}", share=share, finished=False)
            progress.show(Status(activities=[doing], elapsed=now - started, remaining=0))

    listeners.append(advance)
    try:
        yield
    finally:
        listeners.remove(advance)

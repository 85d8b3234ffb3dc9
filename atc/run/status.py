"""How far a run has got, and how long it will take."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel


class Activity(BaseModel):
    name: str
    stage: str
    detail: str
    share: float
    finished: bool


class Status(BaseModel):
    """`status.json`, which exists while a run is in progress."""

    activities: list[Activity]
    elapsed: float
    remaining: float | None


class Watcher(Protocol):
    def note(self, text: str) -> None: ...

    def show(self, status: Status) -> None: ...


@dataclass
class Track:
    """One model's work, in the estimated core-seconds that are left of each stage."""

    stage: str = "waiting"
    finished: bool = False
    left: dict[str, float] = field(default_factory=dict)
    estimated: float = 0.0
    spent: float = 0.0
    _cores: int = 1
    _running: dict[int, tuple[float, str, float]] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def finish(self, stage: str) -> None:
        self.stage, self.finished, self.left = stage, True, {}

    @contextmanager
    def job(self, stage: str, cost: float, cores: int) -> Iterator[Callable[[str, float], None]]:
        """Account for one job. Yields the callback that the pool calls when the job starts and advances."""
        number, started = next(self._numbers), 0.0

        def progress(activity: str, share: float) -> None:
            nonlocal started
            started = started or time.monotonic()
            self._running[number] = (started, activity, share)
            self._cores = cores

        try:
            yield progress
        finally:
            self._running.pop(number, None)
        self.left[stage] = max(0.0, self.left.get(stage, 0.0) - cost)
        if cost:
            self.estimated += cost
            self.spent += (time.monotonic() - started) * cores

    @property
    def _running_seconds(self) -> float:
        return sum(time.monotonic() - started for started, _, _ in self._running.values()) * self._cores

    @property
    def remaining(self) -> float:
        """Estimates, scaled by how this model's finished jobs compared with theirs."""
        total = sum(self.left.values()) * (self.spent + 5) / (self.estimated + 5)
        return max(total - self._running_seconds, 0.02 * total)

    def activity(self, name: str) -> Activity:
        detail = next((f"{what} {share:.0%}" for _, what, share in self._running.values() if what), "")
        done = self.spent + self._running_seconds
        share = 1.0 if self.finished else done / (done + self.remaining) if self.remaining else 0.0
        return Activity(name=name, stage=self.stage, detail=detail, share=share, finished=self.finished)


@asynccontextmanager
async def watching(
    show: Callable[[Status], None], tracks: dict[str, Track], started: float, workers: Callable[[], int]
) -> AsyncIterator[None]:
    """Show the status twice a second, and once more at the end."""

    def status() -> Status:
        return Status(
            activities=[track.activity(name) for name, track in tracks.items()],
            elapsed=time.monotonic() - started,
            remaining=sum(track.remaining for track in tracks.values()) / workers() or None,
        )

    async def tick() -> None:
        while True:
            await asyncio.sleep(0.5)
            show(status())

    ticker = asyncio.create_task(tick())
    try:
        yield
    finally:
        ticker.cancel()
    show(status())

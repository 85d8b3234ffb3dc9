"""How far a run has got, and how long it will take."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel

from atc.run import clock

_TELLING_SHARE = 0.05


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


@dataclass(eq=False)
class _Running:
    """A job that has begun. `first` is the time and the share at which its present activity was first reported."""

    stage: str
    cost: float
    cores: int
    started: float
    activity: str = ""
    share: float = 0.0
    first: tuple[float, float] = (0.0, 0.0)

    @property
    def spent(self) -> float:
        return (clock.now() - self.started) * self.cores

    @property
    def foreseen(self) -> float | None:
        """What a fold will have taken, by its own progress. An encoder's pass is too uneven to tell that."""
        began, share = self.first
        if self.stage != "folds" or self.share - share < _TELLING_SHARE:
            return None
        return self.spent + (clock.now() - began) * self.cores * (1 - self.share) / (self.share - share)


@dataclass
class Track:
    """One model's work, in the estimated core-seconds that are left of each stage."""

    stage: str = "waiting"
    finished: bool = False
    left: dict[str, float] = field(default_factory=dict)
    estimated: float = 0.0
    spent: float = 0.0
    _running: list[_Running] = field(default_factory=list)

    def finish(self, stage: str) -> None:
        self.stage, self.finished, self.left = stage, True, {}

    @contextmanager
    def job(self, stage: str, cost: float, cores: int) -> Iterator[Callable[[str, float], None]]:
        """Account for one job. Yields the callback that the pool calls when the job starts and advances."""
        job = _Running(stage, cost, cores, clock.now())

        def progress(activity: str, share: float) -> None:
            if job not in self._running:
                job.started = clock.now()
                self._running.append(job)
            if activity != job.activity or share < job.share:
                job.first = (clock.now(), share)
            job.activity, job.share = activity, share

        try:
            yield progress
        finally:
            self._running = [other for other in self._running if other is not job]
        self.left[stage] = max(0.0, self.left.get(stage, 0.0) - cost)
        if cost:
            self.estimated += cost
            self.spent += job.spent

    def _remaining(self, spent: float, estimated: float) -> float:
        total = sum(self.left.values()) * (spent + 5) / (estimated + 5)
        return max(total - sum(job.spent for job in self._running), 0.02 * total)

    @property
    def remaining(self) -> float:
        """Estimates, scaled by how this model's finished jobs compared with theirs. The time budget plans by it."""
        return self._remaining(self.spent, self.estimated)

    @property
    def outlook(self) -> float:
        """For display, also by the pace of the folds that are running: the first may take minutes to finish."""
        spent, estimated = self.spent, self.estimated
        for job in self._running:
            if foreseen := job.foreseen:
                spent, estimated = spent + foreseen * job.share, estimated + job.cost * job.share
        return self._remaining(spent, estimated)

    def activity(self, name: str) -> Activity:
        detail = next((f"{job.activity} {job.share:.0%}" for job in self._running if job.activity), "")
        done, left = self.spent + sum(job.spent for job in self._running), self.outlook
        share = 1.0 if self.finished else done / (done + left) if left else 0.0
        return Activity(name=name, stage=self.stage, detail=detail, share=share, finished=self.finished)


@asynccontextmanager
async def watching(
    show: Callable[[Status], None], tracks: dict[str, Track], started: float, workers: Callable[[], int]
) -> AsyncIterator[None]:
    """Show the status twice a second, and once more at the end."""

    def status() -> Status:
        return Status(
            activities=[track.activity(name) for name, track in tracks.items()],
            elapsed=clock.now() - started,
            remaining=sum(track.outlook for track in tracks.values()) / workers() or None,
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

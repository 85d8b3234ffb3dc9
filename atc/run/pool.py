"""Warm worker processes. A job gets one core unless it asks for all, and a dead worker fails its own job only."""

import asyncio
import errno
import heapq
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from atc.errors import AtcError, Skip
from atc.run.jobs import Job, Order, Site
from atc.run.machine import Machine

T = TypeVar("T")
_LOOP_TURNS = 50


class JobFailed(AtcError):
    """`by_chance` marks a cause that lies in the machine rather than in the parameters."""

    def __init__(self, cause: str, traceback: str = "", *, by_chance: bool = False) -> None:
        super().__init__(cause)
        self.traceback = traceback
        self.by_chance = by_chance


def core_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def default_workers() -> int:
    # A worker that has loaded torch and an encoder takes over a gigabyte.
    return min(core_count(), 8)


async def together(waits: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first exception cancels the rest."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Pool:
    def __init__(self, site: Site, size: int, timeout: float, output: Callable[[str], None]) -> None:
        """`output` gets each line that a plugin prints."""
        self.site = site
        self.size = size
        self._machine = Machine(timeout, output)
        self._free = size
        self._waiting: list[tuple[float, int, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._pending: asyncio.Handle | None = None

    @property
    def has_room(self) -> bool:
        """Whether a core is free and no job waits for it."""
        return self._free > 0 and all(granted.cancelled() for *_, granted in self._waiting)

    async def close(self) -> None:
        await self._machine.close()

    async def run(
        self, job: Job, runtime: str, priority: float, progress: Callable[[str, float], None]
    ) -> dict[str, Any]:
        """Run a job once its cores are free; a lower `priority` goes first."""
        async with self._cores(getattr(job, "threads", 1), priority):
            answer = await self._machine.run(Order(site=self.site, job=job).model_dump_json(), runtime, progress)
        if "skip" in answer:
            raise Skip(answer["skip"])
        if "disk_full" in answer:
            raise OSError(errno.ENOSPC, "No space left on device", str(self.site.cache))
        if "failure" in answer:
            raise JobFailed(answer["failure"], answer.get("traceback", ""), by_chance=answer.get("chance", False))
        return dict(answer["result"])

    @asynccontextmanager
    async def _cores(self, count: int, priority: float) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._tickets), count, granted))
        try:
            self._dispatch()
            await granted
            yield
        finally:
            if granted.done() and not granted.cancelled():
                self._free += count
            self._dispatch()

    def _dispatch(self, patience: int = _LOOP_TURNS) -> None:
        if patience:
            # The model whose job just ended gets to queue its next one before the cores go to a dearer model.
            if self._pending:
                self._pending.cancel()
            self._pending = asyncio.get_running_loop().call_soon(self._dispatch, patience - 1)
            return
        while self._waiting and (self._waiting[0][3].cancelled() or self._waiting[0][2] <= self._free):
            _, _, count, granted = heapq.heappop(self._waiting)
            if not granted.cancelled():
                self._free -= count
                granted.set_result(None)

"""Decide where and when each job runs: it gets one core unless it asks for more, and a GPU to itself."""

import asyncio
import bisect
import errno
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from atc.errors import AtcError, Skip
from atc.run.gpus import Gpu, find_gpus
from atc.run.jobs import Job, Order, Site
from atc.run.machine import Answer, Machine, Needs, Progress

T = TypeVar("T")
_LOOP_TURNS = 50
# A job that takes its machine down must not take them all.
_ATTEMPTS = 3
# How long a job waits for all the cores that it asked for, before over half of them will do.
PATIENCE_SECONDS = 2.0
# A container sees all its host's cores, and finds here the microseconds that it may use of each period, or "max".
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class JobFailed(AtcError):
    """`by_chance` marks a cause that lies in the machine rather than in the parameters."""

    def __init__(self, cause: str, traceback: str = "", *, by_chance: bool = False) -> None:
        super().__init__(cause)
        self.traceback = traceback
        self.by_chance = by_chance


def core_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        allowed, period = map(int, _QUOTA.read_text().split())
        return min(usable, math.ceil(allowed / period))
    return usable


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


@dataclass(eq=False)
class Host:
    """This machine, or a worker of a cluster. `run` gives None if the host is lost before the job has ended."""

    machine: str
    cores: int
    gpus: Sequence[Gpu]
    run: Callable[[str, Needs, Progress], Awaitable[Answer | None]]
    busy: int = 0


class _Grant(NamedTuple):
    host: Host
    cores: int
    gpu: Gpu | None


@dataclass
class _Request:
    priority: float
    cores: int
    device: str
    blocked_since: float | None = None
    granted: "asyncio.Future[_Grant]" = field(default_factory=asyncio.Future)


class Pool:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._hosts: list[Host] = []
        self._taken: set[str] = set()
        self._waiting: list[_Request] = []
        self._pending: asyncio.Handle | None = None
        self._failure: AtcError | None = None

    def add(self, host: Host) -> None:
        self._hosts.append(host)
        self._dispatch()

    def remove(self, host: Host) -> None:
        self._hosts.remove(host)

    def fail(self, error: AtcError) -> None:
        """No host will come any more."""
        self._failure = error
        self._dispatch()

    @property
    def size(self) -> int:
        return sum(host.cores for host in self._hosts) or 1

    @property
    def has_gpus(self) -> bool:
        return any(host.gpus for host in self._hosts)

    def lanes(self, device: str) -> int:
        """How many jobs can run on a kind of device at once."""
        return self.size if device == "cpu" else min(self.size, len({g.identity for _, g in self._gpus()}) or 1)

    def width(self, device: str) -> int:
        """The most cores that one job gets: a host's, or one GPU's share of them."""
        shares = (host.cores // (1 if device == "cpu" else len(host.gpus) or 1) for host in self._hosts)
        return max([1, *shares])

    @property
    def has_room(self) -> bool:
        """Whether a core is free and no job waits for it."""
        wanted = any(self._offers(request) for request in self._waiting if not request.granted.done())
        return not wanted and any(host.busy < host.cores for host in self._hosts)

    async def run(self, job: Job, runtime: str, priority: float, device: str, progress: Progress) -> dict[str, Any]:
        """Run a job once its cores and its device are free; a lower `priority` goes first."""
        for _ in range(_ATTEMPTS):
            async with self._granted(_Request(priority, getattr(job, "threads", 1), device)) as (host, cores, gpu):
                sized = job.model_copy(update={"threads": cores}) if hasattr(job, "threads") else job
                if answer := await self.ask(host, sized, Needs(runtime, gpu.selector if gpu else None), progress):
                    return self.result(answer)
        raise JobFailed(f"the workers that ran one of its jobs were lost, {_ATTEMPTS} times", by_chance=True)

    async def ask(self, host: Host, job: Job, needs: Needs, progress: Progress) -> Answer | None:
        return await host.run(Order(site=self.site, job=job).model_dump_json(), needs, progress)

    def result(self, answer: Answer) -> dict[str, Any]:
        if "skip" in answer:
            raise Skip(answer["skip"])
        if "disk_full" in answer:
            raise OSError(errno.ENOSPC, "No space left on device", str(self.site.cache))
        if "failure" in answer:
            raise JobFailed(answer["failure"], answer.get("traceback", ""), by_chance=answer.get("chance", False))
        return dict(answer["result"])

    @asynccontextmanager
    async def _granted(self, request: _Request) -> AsyncIterator[_Grant]:
        bisect.insort(self._waiting, request, key=lambda waiting: waiting.priority)
        granted = request.granted
        try:
            self._dispatch()
            yield await granted
        finally:
            if granted.done() and not granted.cancelled() and not granted.exception():
                host, cores, gpu = granted.result()
                host.busy -= cores
                self._taken -= {gpu.identity} if gpu else set()
            self._dispatch()

    def _gpus(self) -> list[tuple[Host, Gpu]]:
        """Where no host lists any, each machine is taken to have one accelerator, such as Apple's."""
        listed = [(host, gpu) for host in self._hosts for gpu in host.gpus]
        return listed or [(host, Gpu(host.machine)) for host in self._hosts]

    def _offers(self, request: _Request) -> Sequence[tuple[Host, Gpu | None]]:
        if request.device == "cpu":
            return [(host, None) for host in self._hosts]
        return [(host, gpu) for host, gpu in self._gpus() if gpu.identity not in self._taken]

    def _cores_for(self, request: _Request, host: Host) -> int:
        """A fold of several minutes must not keep most of a large machine idle."""
        loop, wanted, free = asyncio.get_running_loop(), min(request.cores, host.cores), host.cores - host.busy
        if wanted <= free:
            return wanted
        if request.blocked_since is None:
            request.blocked_since = loop.time()
            loop.call_later(PATIENCE_SECONDS * 1.01, self._dispatch)
        return free if 2 * free > wanted and loop.time() - request.blocked_since >= PATIENCE_SECONDS else wanted

    def _dispatch(self, patience: int = _LOOP_TURNS) -> None:
        if patience:
            # The model whose job just ended gets to queue its next one before the cores go to a dearer model.
            if self._pending:
                self._pending.cancel()
            self._pending = asyncio.get_running_loop().call_soon(self._dispatch, patience - 1)
            return
        self._waiting = [request for request in self._waiting if not request.granted.done()]
        closed = {host for host in self._hosts if host.busy >= host.cores}
        for request in self._waiting:
            if self._failure:
                request.granted.set_exception(self._failure)
            elif len(closed) == len(self._hosts):
                break
            elif offers := [offer for offer in self._offers(request) if offer[0] not in closed]:
                host, gpu = max(offers, key=lambda offer: offer[0].cores - offer[0].busy)
                cores = self._cores_for(request, host)
                # A job that needs more cores than are free keeps later ones off its host until they are.
                if host.busy + cores >= host.cores:
                    closed.add(host)
                if host.busy + cores <= host.cores:
                    host.busy += cores
                    self._taken |= {gpu.identity} if gpu else set()
                    request.granted.set_result(_Grant(host, cores, gpu))


@asynccontextmanager
async def on_this_machine(
    pool: Pool, workers: int | None, timeout: float, output: Callable[[str], None]
) -> AsyncIterator[None]:
    machine = Machine(timeout, output)
    pool.add(Host("", workers or default_workers(), find_gpus(pool.site.device), machine.run))
    try:
        yield
    finally:
        await machine.close()

"""Warm worker processes. A job gets one core unless it asks for all, and a dead worker fails its own job only."""

import asyncio
import codecs
import errno
import heapq
import itertools
import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from atc.errors import AtcError, Skip
from atc.run.jobs import Job, Order, Site

T = TypeVar("T")
_LOOP_TURNS = 50

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
WORKER_ENVIRONMENT = dict.fromkeys(_THREAD_SETTINGS, "1") | {
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8",
    # glibc would hand every large tensor back to the kernel, and fault its pages in again a moment later.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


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


@dataclass
class _Worker:
    process: asyncio.subprocess.Process
    relay: "asyncio.Task[None]"
    runtime: str = ""

    @property
    def has_ended(self) -> bool:
        return self.process.returncode is not None and self.relay.done()

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        # A plugin's own child process may hold the pipes open.
        ended = asyncio.create_task(self.process.wait())
        await asyncio.wait([ended, self.relay], timeout=2)


class Pool:
    def __init__(self, site: Site, size: int, timeout: float, output: Callable[[str], None]) -> None:
        """`output` gets each line that a plugin prints."""
        self.site = site
        self.size = size
        self._timeout = timeout
        self._output = output
        self._free = size
        self._waiting: list[tuple[float, int, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []
        self._pending: asyncio.Handle | None = None

    @property
    def has_room(self) -> bool:
        """Whether a core is free and no job waits for it."""
        return self._free > 0 and all(granted.cancelled() for *_, granted in self._waiting)

    async def close(self) -> None:
        # A job that is cancelled twice does not see its worker's end.
        await asyncio.gather(*(worker.stop() for worker in self._started if not worker.has_ended))

    async def run(
        self, job: Job, runtime: str, priority: float, progress: Callable[[str, float], None]
    ) -> dict[str, Any]:
        """Run a job once its cores are free; a lower `priority` goes first."""
        async with self._cores(getattr(job, "threads", 1), priority):
            worker = await self._take(runtime)
            try:
                async with asyncio.timeout(self._timeout):
                    progress("", 0)
                    answer = await self._exchange(worker, job, progress)
            except BaseException as error:
                await worker.stop()
                if isinstance(error, TimeoutError):
                    raise JobFailed(f"a job ran past job_timeout ({self._timeout:g} s)", by_chance=True) from None
                raise
            self._idle.append(worker)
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

    async def _take(self, runtime: str) -> _Worker:
        suitable = [
            w for w in self._idle if w.process.returncode is None and (not runtime or w.runtime in ("", runtime))
        ]
        if suitable:
            worker = max(suitable, key=lambda candidate: candidate.runtime == runtime)
            self._idle.remove(worker)
        else:
            # -P keeps the current folder, which may be someone else's run, off the import path.
            pipe = asyncio.subprocess.PIPE
            command = (sys.executable, "-P", "-m", "atc.run.worker")
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | WORKER_ENVIRONMENT, limit=1 << 26
            )
            worker = _Worker(process, asyncio.create_task(self._relay(process)))
            self._started.append(worker)
        worker.runtime = runtime or worker.runtime
        return worker

    async def _relay(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while chunk := await process.stderr.read(1 << 16):
            *lines, pending = (pending + decoder.decode(chunk)).split("\n")
            for line in lines:
                self._output(line.rstrip("\r").rpartition("\r")[2])

    async def _exchange(self, worker: _Worker, job: Job, progress: Callable[[str, float], None]) -> dict[str, Any]:
        process = worker.process
        assert process.stdin and process.stdout
        process.stdin.write(Order(site=self.site, job=job).model_dump_json().encode() + b"\n")
        while (line := await process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            if "progress" not in message:
                return dict(message)
            progress(*message["progress"])
        status = await process.wait()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        hint = ", perhaps for lack of memory; try fewer --workers" if status == -9 else ""
        raise JobFailed(f"its process crashed ({how}){hint}", by_chance=True)

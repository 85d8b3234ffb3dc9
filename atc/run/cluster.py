"""Run a pool's jobs on the workers of a Dask cluster, which may come and go. Data travels by the shared folder."""

import asyncio
import importlib.metadata
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from distributed.utils import silence_logging_cmgr

from atc.errors import AtcError
from atc.plugin.state import PARTIAL
from atc.run import clock, remote
from atc.run.checkup import Checkup, Unfit
from atc.run.machine import Answer, Needs, Progress
from atc.run.pool import Host, Pool, together

_POLL_SECONDS = 0.25
_STOP_SECONDS = 10
_DISTRIBUTION = "atc-automl"
_SCHEDULER_GONE = "The cluster's scheduler is gone. The same command resumes."


@dataclass
class _Member:
    """A Dask worker, from the moment that it is seen. Its session lasts while `joined` is held."""

    address: str
    cores: int
    session: str
    gone: "asyncio.Future[None]"
    joined: Any = None
    host: Host | None = None


class _Cluster:
    def __init__(
        self, client: Any, pool: Pool, checkup: Checkup, most: int | None, timeout: float, note: Callable[[str], None]
    ) -> None:
        self._client, self._pool, self._checkup = client, pool, checkup
        self._most, self._timeout, self._note = most, timeout, note
        self._topic = f"atc-{uuid.uuid4().hex}"
        # Only this very folder holds it, and the folder's next sweep removes it.
        self._token = pool.site.folder / f"{PARTIAL}{self._topic}"
        self._members: dict[str, _Member] = {}
        self._progress: dict[str, Progress] = {}
        self._tasks: list[asyncio.Task[Any]] = []

    async def open(self) -> None:
        """Check the workers that are there, or the first ones to come."""
        self._token.touch()
        self._client.subscribe_topic(self._topic, self._hear)
        try:
            version = await self._client.run_on_scheduler(importlib.metadata.version, _DISTRIBUTION)
        except ImportError:
            version = None
        if fault := _version_fault(version):
            raise AtcError(f"The scheduler {fault}. Start it from the same environment.")
        self._tasks.append(asyncio.create_task(self._watch(first := asyncio.Future[list[_Member]]())))
        members = await first
        if faults := await self._admit(members):
            lines = [f"  {address} {fault}" for address, fault in faults.items()]
            raise AtcError("\n".join(["Nothing was trained. Put these workers right, or stop them:", *lines]))
        pool = self._pool
        counts = {"worker": len(members), "core": pool.size, "GPU": pool.lanes("cuda") * pool.has_gpus}
        self._note("Cluster: " + ", ".join(f"{n} {what}" + "s" * (n > 1) for what, n in counts.items() if n))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        members = [member for member in self._members.values() if member.joined]
        await self._tell(members, remote.leave, [member.session for member in members])

    def _hear(self, event: tuple[float, Sequence[Any]]) -> None:
        subject, *content = event[1]
        if subject == "printed":
            self._note(*content)
        elif subject in self._progress:
            self._progress[subject](*content)

    async def _watch(self, first: "asyncio.Future[list[_Member]]") -> None:
        """Follow the scheduler's list of workers. `first` gets those that `open` is to check."""
        staffed, waiting = clock.now(), False
        while True:
            if (threads := await self._threads()) is None:
                cause = _SCHEDULER_GONE
                break
            for member in [member for address, member in self._members.items() if address not in threads]:
                self._drop(member)
            new = [self._enrol(address, count) for address, count in threads.items() if address not in self._members]
            if first.done():
                self._tasks += [asyncio.create_task(self._admit_late(member)) for member in new]
            elif new:
                first.set_result(new)
            if any(member.joined for member in self._members.values()) or new:
                staffed, waiting = clock.now(), False
            elif clock.now() - staffed > self._timeout:
                cause = f"The cluster had no worker for job_timeout ({self._timeout:g} s). The same command resumes."
                break
            elif not waiting and clock.now() - staffed > 1:
                self._note("Waiting for a worker to join the cluster.")
                waiting = True
            await asyncio.sleep(_POLL_SECONDS)
        for member in list(self._members.values()):
            self._drop(member, quietly=True)
        self._pool.fail(error := AtcError(cause))
        if not first.done():
            first.set_exception(error)

    async def _threads(self) -> dict[str, int] | None:
        """By worker. None once the connection has broken, although Dask would go on trying to mend it."""
        if self._client.status != "running":
            return None
        asking = asyncio.ensure_future(self._client.nthreads())
        try:
            while self._client.status == "running":
                if (await asyncio.wait([asking], timeout=_POLL_SECONDS))[0]:
                    return None if asking.exception() else dict(asking.result())
        finally:
            asking.cancel()
        return None

    def _enrol(self, address: str, threads: int) -> _Member:
        cores = min(threads, self._most or threads)
        self._members[address] = _Member(address, cores, f"atc-session-{uuid.uuid4().hex}", asyncio.Future())
        return self._members[address]

    def _drop(self, member: _Member, *, quietly: bool = False) -> None:
        if not member.gone.done():
            member.gone.set_result(None)
            member.joined = None
            del self._members[member.address]
            if member.host:
                self._pool.remove(member.host)
                if not quietly:
                    self._note(f"Worker {member.address} is lost. Its jobs start again on another.")

    async def _admit(self, members: Sequence[_Member]) -> dict[str, str]:
        """Give workers to the pool. Returns what is wrong with the others, by address."""
        faults = {}

        @contextmanager
        def judging(member: _Member) -> Iterator[None]:
            try:
                yield
            except (Unfit, ImportError, OSError) as fault:
                faults[member.address] = str(fault) if isinstance(fault, Unfit) else f"cannot run atc: {fault}"
                member.joined = None

        async def examine(member: _Member) -> Host | None:
            with judging(member):
                if host := await self._host(member):
                    await self._checkup.examine(self._pool, host)
                return host
            return None

        for member, host in zip(members, await together(map(examine, members)), strict=True):
            if host and not member.gone.done():
                with judging(member):
                    self._checkup.compare(host)
                    member.host = host
                    self._pool.add(host)
        return faults

    async def _admit_late(self, member: _Member) -> None:
        if faults := await self._admit([member]):
            self._note(f"Worker {member.address} is left out: it {faults[member.address]}")
        elif member.host:
            self._note(f"Worker {member.address} has joined.")

    async def _host(self, member: _Member) -> Host | None:
        """Open a worker's session. None if it is lost."""
        site, address = self._pool.site, member.address
        # This runs no code of atc's, which the worker may lack.
        asking = self._client.run(importlib.metadata.version, _DISTRIBUTION, workers=[address], on_error="return")
        version = (await asking).get(address)
        if not isinstance(version, str | ImportError):
            self._drop(member)
            return None
        if fault := _version_fault(version):
            raise Unfit(fault)
        files = [*site.plugin_files, *map(Path, site.borrowed.values())]
        given = (self._topic, self._token, files, site.device, self._timeout)
        member.joined = self._submit(member, member.session, remote.join, *given)
        if not (facts := await self._outcome(member, member.joined)):
            return None
        if facts.python != remote.python_version():
            raise Unfit(f"has Python {facts.python}, not {remote.python_version()}")
        if str(self._token) in facts.unseen:
            raise Unfit(f"cannot see the run folder {site.folder}, which must be shared under that path")
        if not facts.can_write:
            raise Unfit(f"cannot write to the run folder {site.folder}")
        if facts.unseen:
            raise Unfit(f"cannot see {', '.join(facts.unseen)}")
        return Host(facts.machine, member.cores, facts.gpus, partial(self._run, member))

    def _submit(self, member: _Member, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, member.session, *arguments, key=key, workers=[member.address])

    async def _outcome(self, member: _Member, future: Any) -> Any:
        """None if the worker is lost: Dask would keep its task waiting for it to come back."""
        ended = asyncio.ensure_future(future)
        try:
            await asyncio.wait([ended, member.gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ended.cancel()
        if not ended.done() or ended.cancelled() or isinstance(ended.exception(), KilledWorker | CancelledError):
            return None
        # The task did not raise this: the connection broke while its result was fetched.
        if isinstance(ended.exception(), OSError) and future.status != "error":
            return None
        return ended.result()

    async def _run(self, member: _Member, order: str, needs: Needs, progress: Progress) -> Answer | None:
        if member.gone.done():
            return None
        key = f"atc-job-{uuid.uuid4().hex}"
        self._progress[key] = progress
        progress("", 0)
        future = self._submit(member, key, remote.work, key, order, needs)
        try:
            answer: Answer | None = await self._outcome(member, future)
        except asyncio.CancelledError:
            # Dask would let a task that has begun run to its end.
            await self._tell([member], remote.stop, member.session, key)
            raise
        finally:
            del self._progress[key]
            future.release()
        if answer is None:
            if await self._threads() is None:
                raise AtcError(_SCHEDULER_GONE)
            self._drop(member)
        remote.refresh(self._pool.site.folder)
        return answer

    async def _tell(self, members: Sequence[_Member], function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function on workers, busy or not. One that cannot be reached ends its session by itself."""
        if addresses := [member.address for member in members if not member.gone.done()]:
            with suppress(OSError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._client.run(function, *arguments, workers=addresses, on_error="ignore")


def _version_fault(version: object) -> str | None:
    own = importlib.metadata.version(_DISTRIBUTION)
    if version == own:
        return None
    return f"has atc {version}, not {own}" if isinstance(version, str) else "lacks atc"


async def _disconnect(client: Any) -> None:
    # Dask logs a traceback if it was still trying to connect.
    with silence_logging_cmgr(logging.CRITICAL):
        await client.close()


@asynccontextmanager
async def on_cluster(
    address: str, checkup: Checkup, pool: Pool, workers: int | None, timeout: float, note: Callable[[str], None]
) -> AsyncIterator[None]:
    """`address` is the scheduler's, or the file that it wrote. `workers` caps the jobs that one worker runs at once."""
    if address.endswith(".json") and not Path(address).is_file():
        raise AtcError(f"There is no scheduler file {address}. `dask scheduler --scheduler-file` writes it.")
    where = {"scheduler_file" if Path(address).is_file() else "address": address}
    note(f"Connecting to {address}")
    async with AsyncExitStack() as closing:
        try:
            client = Client(**where, asynchronous=True, set_as_default=False, name="atc")
            closing.push_async_callback(_disconnect, client)
            await client
        except Exception:
            raise AtcError(
                f"No Dask scheduler answers at {address}. "
                "Give the address that `dask scheduler` prints, or its --scheduler-file."
            ) from None
        cluster = _Cluster(client, pool, checkup, workers, timeout, note)
        closing.push_async_callback(cluster.close)
        await cluster.open()
        yield

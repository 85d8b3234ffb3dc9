"""The warm worker processes of one machine. A worker that dies or hangs costs its own job only."""

import asyncio
import codecs
import json
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from atc.run import forks
from atc.run.gpus import VISIBLE

Answer = dict[str, Any]
Progress = Callable[[str, float], None]
_LONGEST_LINE = 1 << 26


class Needs(NamedTuple):
    """A process keeps the runtime that it has loaded, and sees the GPU that it was started for."""

    runtime: str = ""
    gpu: str | None = None


@dataclass
class _Process:
    orders: asyncio.StreamWriter
    answers: asyncio.StreamReader
    printed: asyncio.StreamReader
    kill: Callable[[], Awaitable[int]]
    """Returns the exit status, also of a process that had already ended."""


async def _forked(server: socket.socket, environment: dict[str, str]) -> _Process:
    ours, theirs = socket.socketpair()
    reading, writing = os.pipe()
    with theirs, os.fdopen(writing, "wb"):
        lifeline = forks.fork(server, [theirs.fileno(), theirs.fileno(), writing], Path.cwd(), environment)
    loop, printed = asyncio.get_running_loop(), asyncio.StreamReader()
    try:
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(printed), os.fdopen(reading, "rb"))
        answers, orders = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
    except BaseException:
        lifeline.close()
        ours.close()
        raise

    async def kill() -> int:
        with lifeline:
            lifeline.setblocking(False)
            lifeline.shutdown(socket.SHUT_WR)
            status = await loop.sock_recv(lifeline, 16)
        orders.close()
        return int(status or -signal.SIGKILL)

    return _Process(orders, answers, printed, kill)


async def _spawned(environment: dict[str, str]) -> _Process:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *forks.PYTHON, forks.WORKER, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, limit=_LONGEST_LINE
    )
    assert process.stdin and process.stdout and process.stderr
    answers = process.stdout

    async def kill() -> int:
        if not answers.at_eof():
            with suppress(ProcessLookupError):
                process.kill()
        # A plugin's own child process may hold the pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 2)
        return process.returncode or 0

    return _Process(process.stdin, answers, process.stderr, kill)


class _Worker:
    def __init__(self, process: _Process, gpu: str | None, output: Callable[[str], None]) -> None:
        self.process = process
        self.gpu = gpu
        self.runtime = ""
        self._relaying = asyncio.create_task(self._relay(output))
        self._stopping: asyncio.Task[int] | None = None

    async def _relay(self, output: Callable[[str], None]) -> None:
        decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while chunk := await self.process.printed.read(1 << 16):
            *lines, pending = (pending + decoder.decode(chunk)).split("\n")
            for line in lines:
                output(line.rstrip("\r").rpartition("\r")[2])

    async def stop(self) -> int:
        async def end() -> int:
            status = await self.process.kill()
            await asyncio.wait([self._relaying], timeout=2)
            return status

        self._stopping = self._stopping or asyncio.create_task(end())
        return await asyncio.shield(self._stopping)

    async def exchange(self, order: str, progress: Progress) -> Answer | None:
        """None if the process ends without an answer."""
        self.process.orders.write(order.encode() + b"\n")
        with suppress(ConnectionError):
            while (line := await self.process.answers.readline()).endswith(b"\n"):
                message = json.loads(line)
                if "progress" not in message:
                    return dict(message)
                progress(*message["progress"])
        return None


class Machine:
    def __init__(self, timeout: float, output: Callable[[str], None]) -> None:
        """`output` gets each line that a plugin prints."""
        self._timeout = timeout
        self._output = output
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []

    async def close(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._started))

    async def run(self, order: str, needs: Needs, progress: Progress) -> Answer:
        worker = await self._take(*needs)
        try:
            async with asyncio.timeout(self._timeout):
                progress("", 0)
                answer = await worker.exchange(order, progress)
        except BaseException as error:
            await worker.stop()
            if isinstance(error, TimeoutError):
                return {"failure": f"a job ran past job_timeout ({self._timeout:g} s)", "chance": True}
            raise
        if answer is None:
            status = await worker.stop()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            hint = ", perhaps for lack of memory; try fewer --workers" if status == -9 else ""
            return {"failure": f"its process crashed ({how}){hint}", "chance": True}
        self._idle.append(worker)
        return answer

    async def _take(self, runtime: str, gpu: str | None) -> _Worker:
        alive = (worker for worker in self._idle if not worker.process.answers.at_eof() and gpu in (None, worker.gpu))
        if suitable := [worker for worker in alive if not runtime or worker.runtime in ("", runtime)]:
            worker = max(suitable, key=lambda candidate: (candidate.runtime == runtime, candidate.gpu == gpu))
            self._idle.remove(worker)
        else:
            environment = os.environ | forks.WORKER_ENVIRONMENT | ({VISIBLE: gpu} if gpu else {})
            server = forks.worker_server()
            process = await (_forked(server, environment) if server else _spawned(environment))
            worker = _Worker(process, gpu, self._output)
            self._started.append(worker)
        worker.runtime = runtime or worker.runtime
        return worker

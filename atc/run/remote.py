"""What runs inside a Dask worker. It drives atc's own worker processes, which, unlike its threads, can be killed."""

import asyncio
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from distributed import get_worker

from atc.run.gpus import Gpu, find_gpus
from atc.run.machine import Answer, Machine, Needs

_POLL_SECONDS = 0.2


class Facts(NamedTuple):
    machine: str
    python: str
    gpus: list[Gpu]
    unseen: list[str]
    can_write: bool


@dataclass
class _Session:
    topic: str
    folder: Path
    machine: Machine
    watch: "asyncio.Task[None]"
    jobs: dict[str, "asyncio.Future[Answer]"] = field(default_factory=dict)


_sessions: dict[str, _Session] = {}


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def refresh(folder: Path) -> None:
    """NFS remembers that a file was missing, until the folder that holds it is opened again."""
    with suppress(OSError):
        for inner in filter(Path.is_dir, folder.iterdir()):
            os.scandir(inner).close()


async def join(session: str, topic: str, token: Path, files: Sequence[Path], device: str, timeout: float) -> Facts:
    """Open a session. It lasts while Dask keeps this task, so it ends with a runner that is killed."""
    worker, folder = get_worker(), token.parent

    async def watch() -> None:
        while session in worker.state.tasks:
            await asyncio.sleep(_POLL_SECONDS)
        await leave([session])

    machine = Machine(timeout, lambda line: worker.log_event(topic, ["printed", line]))
    _sessions[session] = _Session(topic, folder, machine, asyncio.create_task(watch()))
    refresh(folder)
    unseen = [str(file) for file in (token, *files) if not os.access(file, os.R_OK)]
    gpus = await asyncio.to_thread(find_gpus, device)
    return Facts(socket.gethostname(), python_version(), gpus, unseen, os.access(folder, os.W_OK))


async def work(session: str, key: str, order: str, needs: Needs) -> Answer | None:
    """None if the session or the job has been ended."""
    if not (own := _sessions.get(session)) or key in own.jobs:
        return None
    worker = get_worker()
    refresh(own.folder)
    job = own.jobs[key] = asyncio.create_task(
        own.machine.run(order, needs, lambda *progress: worker.log_event(own.topic, [key, *progress]))
    )
    await asyncio.wait([job])
    del own.jobs[key]
    return None if job.cancelled() else job.result()


async def stop(session: str, key: str) -> None:
    """Returns once the job's process is gone. A job that has not begun never will."""
    if own := _sessions.get(session):
        job = own.jobs.setdefault(key, asyncio.Future())
        job.cancel()
        await asyncio.wait([job])


async def leave(sessions: Sequence[str]) -> None:
    for session in sessions:
        if own := _sessions.pop(session, None):
            for job in own.jobs.values():
                job.cancel()
            await asyncio.gather(*own.jobs.values(), return_exceptions=True)
            await own.machine.close()

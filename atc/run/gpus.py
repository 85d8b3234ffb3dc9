"""Find a machine's GPUs without importing a library that computes on them."""

import itertools
import os
import socket
import subprocess
from typing import NamedTuple

VISIBLE = "CUDA_VISIBLE_DEVICES"


class Gpu(NamedTuple):
    identity: str
    """The same for every process that sees this GPU, whatever number it has there."""
    selector: str | None = None
    """What `VISIBLE` must be for a process to see this one only; None if there is no other to hide."""


def _uuids() -> dict[str, str]:
    command = ("nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader")
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    return {index: uuid for index, _, uuid in (line.partition(", ") for line in listed.splitlines()) if uuid}


def find_gpus(device: str) -> list[Gpu]:
    """The CUDA devices that `--device` leaves to this process."""
    kind, _, number = device.partition(":")
    if kind not in ("auto", "cuda"):
        return []
    uuids = _uuids()
    given = map(str.strip, os.environ[VISIBLE].split(",")) if VISIBLE in os.environ else uuids
    # CUDA stops reading the list at an entry that names no device, such as -1.
    names = list(itertools.takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), given))
    names = names[int(number) : int(number) + 1] if number.isdecimal() else names
    return [
        Gpu(uuids.get(name, f"{socket.gethostname()} {name}" if name.isdigit() else name), name if names[1:] else None)
        for name in names
    ]

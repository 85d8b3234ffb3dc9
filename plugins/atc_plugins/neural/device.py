"""Where torch computes, and at what precision."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

import atc

T = TypeVar("T")
_users: list[int] = []
_lock = threading.Lock()


def find_device(requested: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if requested == "auto":
        return torch.device(next(name for name, there in present.items() if there))
    if not (present.get(requested) or requested in (f"cuda:{n}" for n in range(torch.cuda.device_count()))):
        raise atc.AtcError(f"--device is {requested}, but torch finds no such device. Use auto or cpu.")
    return torch.device(requested)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself; emulated, it is slower than fp32."""
    if device.type == "cuda":
        # `is_bf16_supported` asks the current GPU, which need not be this one.
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def threads_for(device: torch.device, cores: int) -> int:
    """A GPU gains nothing from a second thread, and MPS crashes under one."""
    return cores if device.type == "cpu" else 1


@contextmanager
def one_thread() -> Iterator[None]:
    """atc gives each of its own threads a core. The caller's setting comes back when the last of them is done."""
    with _lock:
        _users.append(_users[0] if _users else torch.get_num_threads())
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            before = _users.pop()
            torch.set_num_threads(1 if _users else before)


def release(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.empty_cache()


class Splitter:
    """Retries work in twice as many pieces when the device runs out of memory, and remembers how many it took."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pieces = 1

    def run(self, most: int, attempt: Callable[[int], T]) -> T:
        """Call `attempt` with a number of pieces, up to `most`."""
        while True:
            try:
                return attempt(min(self._pieces, most))
            except RuntimeError as error:
                # MPS has no exception class for it.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                if self._pieces >= most:
                    raise MemoryError("the model and a single row do not fit in the device's memory") from None
            self._pieces *= 2
            release(self._device)

"""Where torch computes, and at what precision."""

from collections.abc import Callable
from typing import TypeVar

import torch

import atc

T = TypeVar("T")


def find_device(requested: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if requested == "auto":
        return torch.device(next(name for name, there in present.items() if there))
    if not present.get(requested.partition(":")[0]):
        raise atc.AtcError(f"--device is {requested}, but torch finds no such device. Use auto or cpu.")
    return torch.device(requested)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself; emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def operations_a_second(requested: str, *, bf16: bool) -> float:
    """A rough rate for one core or one GPU on transformer layers."""
    device = find_device(requested)
    return {"cuda": 2e13, "mps": 1.5e12}.get(device.type, 3.5e11 if bf16 else 8e10)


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

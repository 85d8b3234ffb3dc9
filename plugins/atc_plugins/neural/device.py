"""Where torch computes, and at what precision."""

import os

import torch

import atc


def find_device(requested: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if requested == "auto":
        return torch.device(next(name for name, there in present.items() if there))
    if not present.get(requested.partition(":")[0]):
        raise atc.AtcError(f"--device is {requested}, but torch finds no such device. Use auto or cpu.")
    return torch.device(requested)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself; emulated, it is slower than fp32."""
    if os.environ.get("ATC_PRECISION") == "fp32":
        return False
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def operations_a_second(requested: str) -> float:
    """A rough rate for one core or one GPU on transformer layers."""
    device = find_device(requested)
    return {"cuda": 2e13, "mps": 1.5e12}.get(device.type, 3.5e11 if has_bf16(device) else 8e10)


def release(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.empty_cache()

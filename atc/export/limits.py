"""How slow and how large a bundle may be."""

import math
import re
from typing import NamedTuple, Self

from pydantic import ByteSize, TypeAdapter

from atc.errors import AtcError


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f}" if size >= 1e6 else f"{size / 1e6:.2g}"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.1f}" if seconds >= 1e-3 else f"{1000 * seconds:.2g}"


class Limits(NamedTuple):
    """In seconds for one row, and in bytes."""

    latency: float = math.inf
    size: float = math.inf

    @classmethod
    def parse(cls, latency: str | None, size: str | None) -> Self:
        seconds = most = math.inf
        if latency is not None:
            if not (match := re.fullmatch(r"(\d*\.?\d+)\s*(ms|s)", latency.strip().lower())):
                raise AtcError(f'--max-latency is "{latency[:40]}". Write a time with its unit, such as 20ms or 0.5s.')
            seconds = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if size is not None:
            if not (match := re.fullmatch(r"(\d{0,12}\.?\d{1,12})\s*([kmg]i?)?b?(?<=\D)", size.strip().lower())):
                raise AtcError(f'--max-size is "{size[:40]}". Write a size with its unit, such as 200MB or 1.5GB.')
            most = TypeAdapter(ByteSize).validate_python(f"{match[1]}{match[2] or ''}b")
        return cls(seconds, most)

    def allow(self, latency: float, size: float) -> bool:
        return latency <= self.latency and size <= self.size

    def describe(self, latency: float, size: float) -> str:
        """What something takes of whichever is limited."""
        needs = [f"{milliseconds(latency)} ms a row"] * math.isfinite(self.latency)
        return " and ".join(needs + [f"{megabytes(size)} MB"] * math.isfinite(self.size))

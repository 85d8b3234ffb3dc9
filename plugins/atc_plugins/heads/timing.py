"""How fast this machine multiplies matrices."""

import time
from functools import cache

import numpy as np

_SIZE = 384


@cache
def _rate() -> float:
    matrix, laps = np.ones((_SIZE, _SIZE), np.float32), []
    for _ in range(5):
        started = time.perf_counter()
        matrix @ matrix
        laps.append(time.perf_counter() - started)
    return 2 * _SIZE**3 / min(laps)


def product_seconds(operations: float) -> float:
    """On one core, in fp32."""
    return operations / _rate()

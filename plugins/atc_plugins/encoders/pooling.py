"""Turn token states into one vector a row: the mean over its span, and the state of its special token."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

import atc

MOST_TOKENS = 8192


def pooling_weights(
    spans: atc.Rows, rows: atc.Rows, shape: tuple[int, ...], sides: Sequence[dict[int, float]] = ()
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """How to pool a batch of `shape[packs, steps]`, in two stages.

    The first, `[packs, 2 * most spans, steps]`, gives each span's mean and mark. The second,
    `[2 + sides, rows, packs * 2 * most spans]`, gives each row its own two (chunks weighted by length), and for each
    side the weighted means of the neighbours that share its pack.
    """
    pack, row, start, end, mark, owned = spans.T
    slot = np.arange(len(spans)) - np.searchsorted(pack, pack)
    most, steps = int(slot.max()) + 1, np.arange(shape[1])
    by_span = np.zeros((shape[0], 2, most, shape[1]), np.float32)
    by_span[pack, 0, slot] = ((start[:, None] <= steps) & (steps < end[:, None])) / (end - start)[:, None]
    by_span[pack, 1, slot, mark] = 1

    position, own = np.nonzero((rows[:, None] == row) & (owned == 1))
    lengths = (end - start)[own]
    share = lengths / np.bincount(position, lengths)[position]
    by_row = np.zeros((2 + len(sides), len(rows), shape[0], 2, most), np.float32)
    for kind in range(2):
        by_row[kind, position, pack[own], kind, slot[own]] = share
    for number, side in enumerate(sides, 2):
        for offset, weight in side.items():
            other = np.clip(own + offset, 0, len(spans) - 1)
            there = (pack[other] == pack[own]) & (row[other] == row[own] + offset)
            by_row[number, position[there], pack[own][there], 0, slot[other][there]] = weight * share[there]
    return by_span.reshape(shape[0], -1, shape[1]), by_row.reshape(len(by_row), len(rows), -1)


def pack_groups(shape: Sequence[int], pieces: int = 1) -> list[slice]:
    """Cut a batch of `[packs, steps]` into groups to encode in turn. Only a very long text needs several."""
    size = max(1, min(MOST_TOKENS // shape[1], -(-shape[0] // pieces)))
    return [slice(start, start + size) for start in range(0, shape[0], size)]


def pool_spans(states: Tensor, by_span: Tensor) -> Tensor:
    """The first stage, in fp32. Normalising brings every architecture to one scale."""
    with torch.autocast(states.device.type, enabled=False):
        return (by_span @ functional.layer_norm(states.float(), states.shape[-1:])).flatten(0, 1)


def pool_rows(spans: Sequence[Tensor], by_row: Tensor) -> Tensor:
    """`[rows, blocks * size]`, from the first stage of each group."""
    with torch.autocast(by_row.device.type, enabled=False):
        return (by_row @ torch.cat(list(spans))).transpose(0, 1).flatten(1)

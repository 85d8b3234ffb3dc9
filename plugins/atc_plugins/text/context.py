"""A context window as separate blocks: the turn, the turns before it, and the turns after it."""

from typing import Any

import numpy as np
from scipy import sparse

import atc


def block_count(window: atc.Window) -> int:
    return 1 + bool(window.before) + bool(window.after)


def side_offsets(window: atc.Window) -> list[dict[int, float]]:
    """For each block, the weight of each of its turns by offset. Nearer turns weigh more."""
    sides = [{sign * n: 1 / n for n in range(1, turns + 1)} for sign, turns in zip((-1, 1), window, strict=True)]
    return [{0: 1.0}, *filter(None, sides)]


def window_blocks(texts: atc.Texts) -> tuple[atc.Rows, list[Any]]:
    """The corpus rows that `texts` can see, and for each block a `[texts, those rows]` matrix that sums them."""
    neighbours = {offset: texts.neighbours(offset) for offset in (0, *texts.window.offsets)}
    seen = np.unique(np.concatenate(list(neighbours.values())))
    seen = seen[seen >= 0]
    blocks = []
    for side in side_offsets(texts.window):
        rows = np.stack([neighbours[offset] for offset in side])
        turn, position = np.nonzero(rows >= 0)
        weights = np.array(list(side.values()), np.float32)[turn]
        cells = (position, np.searchsorted(seen, rows[turn, position]))
        blocks.append(sparse.csr_array((weights, cells), shape=(len(texts), len(seen))))
    return seen, blocks

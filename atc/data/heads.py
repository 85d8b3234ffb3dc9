"""Every task is a tuple of categorical heads."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from atc.errors import AtcError, suggest

Labels = NDArray[np.int64]
"""`[rows, heads]` class numbers; -1 where a row is not annotated for a head."""
Probabilities = NDArray[np.float32]
"""`[rows, all classes]`; each head's block of columns sums to 1."""

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Head:
    """One categorical question. Of two classes, the second is the positive one."""

    name: str
    classes: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.classes)


class Heads(tuple[Head, ...]):
    """The heads of a task, and where each one's classes lie in a row of probabilities."""

    @property
    def width(self) -> int:
        return sum(head.size for head in self)

    @property
    def blocks(self) -> list[slice]:
        ends = accumulate(head.size for head in self)
        return [slice(end - head.size, end) for head, end in zip(self, ends, strict=True)]

    def prior(self, labels: Labels) -> Probabilities:
        """The smoothed share of each class: the prediction that ignores the text."""
        shares = []
        for head, column in zip(self, labels.T, strict=True):
            counts = np.bincount(column[column >= 0], minlength=head.size) + 0.5
            shares.append(counts / counts.sum())
        return np.concatenate(shares).astype(np.float32)

    def softmax(self, logits: NDArray[np.floating]) -> Probabilities:
        """Turn `[rows, all classes]` scores into probabilities, head by head."""
        proba = np.empty(logits.shape, np.float32)
        for block in self.blocks:
            weights = np.exp(logits[:, block] - logits[:, block].max(1, keepdims=True))
            proba[:, block] = weights / weights.sum(1, keepdims=True)
        return proba


def canonical(value: str) -> str:
    """One spelling for the ways in which people and spreadsheets write the same value."""
    value = " ".join(value.split()).casefold()
    return re.sub(r"(?<=\d)[.,]0{1,2}$", "", value) if re.fullmatch(r"-?\d+[.,]0+", value) else value


def _sort_key(value: str) -> tuple[float, str]:
    return (float(value) if re.fullmatch(r"-?\d+(\.\d+)?", value) else np.inf, value)


def infer_head(name: str, cells: Sequence[str], positive: str | None) -> Head:
    """Find a column's classes. Each keeps its most common spelling."""
    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for cell, count in Counter(cell.strip() for cell in cells).most_common():
        if value := canonical(cell):
            counts[value] += count
            spelling.setdefault(value, cell if any(map(str.isalpha, cell)) else value)
    if len(counts) < 2:
        raise AtcError(f'The label column "{name}" needs two or more classes, but has {len(counts)}.')
    if len(counts) > min(MAX_CLASSES, max(20, counts.total() // 2)):
        raise AtcError(
            f'The label column "{name}" has {len(counts):,} different values in {counts.total():,} rows. '
            f"A label may have {MAX_CLASSES:,} classes, with two rows each on average. Is it the right column?"
        )
    values = sorted(counts, key=_sort_key)
    if len(values) == 2:
        if positive is not None and canonical(positive) not in values:
            choices = suggest(positive, spelling.values(), "Classes")
            raise AtcError(f'The positive class "{positive}" is not in the column "{name}".\n{choices}')
        named = [canonical(positive)] if positive is not None else ["1", "true", "yes"]
        chosen = next((value for value in named if value in counts), min(values[::-1], key=counts.__getitem__))
        values.sort(key=chosen.__eq__)
    return Head(name, tuple(spelling[value] for value in values))

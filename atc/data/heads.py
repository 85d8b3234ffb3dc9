"""Every task is a tuple of categorical heads."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]
"""`[rows, heads]` class numbers; -1 where a row is not annotated for a head."""
Probabilities = NDArray[np.float32]
"""`[rows, all classes]`; each head's block of columns sums to 1."""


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

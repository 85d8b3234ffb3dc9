"""Every task is a tuple of categorical heads."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]
"""`[rows, heads]` class numbers; -1 where a row is not annotated for a head."""
Probabilities = NDArray[np.float32]
"""`[rows, all classes]`; each head's block of columns sums to 1."""
_LONG_HEAD = 64


@dataclass(frozen=True)
class Head:
    """One categorical question. Of two classes, the second is the positive one."""

    name: str
    classes: tuple[str, ...]
    column: str | None = None
    """If the head is one of several labels that a column joins, that column."""
    separator: str = ""
    kind: Literal["text", "number", "truth"] = field(default="text", compare=False)
    """What its labels are in Python."""

    @property
    def size(self) -> int:
        return len(self.classes)


class Heads(tuple[Head, ...]):
    """The heads of a task, and where each one's classes lie in a row of probabilities."""

    @cached_property
    def width(self) -> int:
        return sum(head.size for head in self)

    @cached_property
    def blocks(self) -> list[slice]:
        ends = accumulate(head.size for head in self)
        return [slice(end - head.size, end) for head, end in zip(self, ends, strict=True)]

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """Each label column's heads: one, or one for each label that the column joins."""
        columns: dict[str, list[int]] = {}
        for index, head in enumerate(self):
            columns.setdefault(head.column or head.name, []).append(index)
        return columns

    def chosen(self, proba: Probabilities, classes: Labels) -> Probabilities:
        """`[rows, heads]` probabilities of the given classes."""
        return np.take_along_axis(proba, classes + np.array([block.start for block in self.blocks]), 1)

    def confidence(self, proba: Probabilities, predicted: Labels) -> Probabilities:
        """`[rows, label columns]` probabilities that the predicted cell is right."""
        chosen = self.chosen(proba, predicted)
        return np.stack([chosen[:, heads].prod(1) for heads in self.columns.values()], 1)

    def prior(self, labels: Labels) -> Probabilities:
        """The smoothed share of each class: the prediction that ignores the text."""
        shares = []
        for head, column in zip(self, labels.T, strict=True):
            counts = np.bincount(column[column >= 0], minlength=head.size) + 0.5
            shares.append(counts / counts.sum())
        return np.concatenate(shares).astype(np.float32)

    def softmax(self, logits: NDArray[np.floating]) -> Probabilities:
        """Turn `[rows, all classes]` scores into probabilities, head by head."""
        # NumPy reduces long runs of memory fastest: rows of a class, unless a head has many classes.
        by_class = np.array(logits.T, np.float32, order="F" if self.width > _LONG_HEAD * len(self) else "C")
        for block in self.blocks:
            scores = by_class[block]
            scores -= scores.max(0)
            np.exp(scores, out=scores)
            scores /= scores.sum(0)
        return np.ascontiguousarray(by_class.T)

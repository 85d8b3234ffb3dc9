"""Models that can learn from another model's probabilities."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Texts
from atc.plugin.model import Dev, Model


def certain(heads: Heads, labels: Labels) -> Probabilities:
    """Labels as targets."""
    blocks = [column[:, None] == np.arange(head.size) for head, column in zip(heads, labels.T, strict=True)]
    return np.hstack(blocks).astype(np.float32)


class Student(Model):
    """Define `teach` in place of `fit`, and `atc export --student` can distil a stack into the model."""

    rehearsals: ClassVar[int] = 5
    """How many fifths of the rows are held out in turn, to choose its thresholds on. Each costs a training."""

    def teach(self, texts: Texts, targets: Probabilities) -> None:
        """Learn to predict `targets[rows, all classes]`. A head's block is all zero where a row has no target."""
        raise NotImplementedError(f"{type(self).__name__} must define teach(self, texts, targets).")

    def fit(self, texts: Texts, labels: Labels, dev: Dev | None) -> None:
        self.teach(texts, certain(self.heads, labels))

    def softened(self, targets: Probabilities, temperature: float) -> Probabilities:
        """Targets with their log-odds divided by `temperature`. Multiply what is learned from them by it again."""
        soft = targets ** np.float32(1 / temperature)
        for block in self.heads.blocks:
            soft[:, block] /= soft[:, block].sum(1, keepdims=True).clip(1)
        return soft

    def to_onnx(self, folder: Path, texts: Texts) -> tuple[dict[str, NDArray[Any]], Probabilities]:
        """Write `model.onnx`, whose one output is `logits[rows, all classes]`, and what its inputs are made with.

        Returns the inputs for some of `texts`, and what the model itself predicts for those at full precision.
        """
        raise NotImplementedError

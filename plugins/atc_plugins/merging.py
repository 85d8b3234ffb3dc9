"""Merge the folds of a linear model exactly: one design, one product, and still a softmax for each fold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc

# Beyond these, the merged weights or a chunk's scores would take more memory than merging is worth.
_MOST_WEIGHTS = 64_000_000
_MOST_COLUMNS = 2048


def side_by_side(
    models: Sequence[Any], design: Callable[[atc.Texts], Any], weights: Callable[[Any], NDArray[np.float32]]
) -> atc.Merged | None:
    """For models that each predict `heads.softmax(design(texts) @ weights(model))`."""
    heads: atc.Heads = models[0].heads
    if len(models) * heads.width > _MOST_COLUMNS or len(models) * weights(models[0]).size > _MOST_WEIGHTS:
        return None
    wide = np.hstack([*map(weights, models)])

    def predict(texts: atc.Texts) -> atc.Probabilities:
        by_fold = heads.softmax((design(texts) @ wide).reshape(-1, heads.width))
        return np.asarray(by_fold.reshape(len(texts), len(models), -1).mean(1))

    return predict

"""Time the steps that scoring repeats, on a sample of the labels with made-up probabilities."""

import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from atc.data.heads import Heads
from atc.ensemble.blend import MAX_CELLS, fit_logistic
from atc.ensemble.decisions import Judge
from atc.ensemble.metrics import Truth

_MOST_HEADS = 3


class Steps(NamedTuple):
    """Seconds on all rows and heads. The regression is of two models."""

    gain: float
    pick: float
    regression: float


def time_steps(judge: Judge, truth: Truth) -> Steps:
    random = np.random.default_rng(0)
    kept = np.unique(np.linspace(0, len(truth.heads) - 1, _MOST_HEADS).astype(np.int64))
    heads = Heads(truth.heads[index] for index in kept)
    rows = np.sort(random.permutation(len(truth.labels))[: MAX_CELLS // max(head.size for head in heads)])
    sample = Truth(heads, truth.labels[rows][:, kept], truth.dialogue[rows])
    known = np.hstack([own[:, None] == np.arange(head.size) for head, own in zip(heads, sample.columns, strict=True)])
    members = np.stack([heads.softmax(2 * known + 6 * random.random(known.shape, np.float32)) for _ in range(2)])
    all_heads, all_rows = truth.heads.width / heads.width, len(truth.labels) / len(rows)
    return Steps(
        gain=_seconds(lambda: judge.best_score(sample, members[0])) * all_heads * all_rows,
        pick=_seconds(lambda: judge.pick(sample, members[0])) * all_heads * all_rows,
        regression=_seconds(lambda: fit_logistic(heads, sample.labels, members)) * all_heads,
    )


def _seconds(step: Callable[[], object]) -> float:
    # The first call pays for imports.
    return min(timeit.repeat(step, number=1, repeat=3))

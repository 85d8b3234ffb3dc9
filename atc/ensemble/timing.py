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
_MODELS = 4


class Steps(NamedTuple):
    """Seconds on all rows and heads. `regression` is one model's share of fitting and applying it."""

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
    # Real models make the same mistakes, which slows the solver.
    shared = 4 * known + 2 * random.standard_normal(known.shape, np.float32) + np.log(heads.prior(sample.labels))
    members = np.stack([heads.softmax(shared + random.standard_normal(known.shape)) for _ in range(_MODELS)])
    all_heads, all_rows = truth.heads.width / heads.width, len(truth.labels) / len(rows)
    blend = fit_logistic(heads, sample.labels, members)
    fitting = _seconds(lambda: fit_logistic(heads, sample.labels, members))
    return Steps(
        gain=_seconds(lambda: judge.best_score(sample, members[0])) * all_heads * all_rows,
        pick=_seconds(lambda: judge.pick(sample, members[0])) * all_heads * all_rows,
        regression=(fitting + _seconds(lambda: blend.apply(heads, members)) * all_rows) * all_heads / _MODELS,
    )


def _seconds(step: Callable[[], object]) -> float:
    # The first call pays for imports and cold caches.
    return min(timeit.repeat(step, number=1, repeat=3))

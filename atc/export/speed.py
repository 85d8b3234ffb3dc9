"""How long predicting takes on this machine, timed on training rows."""

import statistics
import time
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from atc.data.texts import Corpus
from atc.deploy.members import Member
from atc.deploy.predictor import Predictor

_FEWEST_CALLS, _MOST_CALLS, _ENOUGH_SECONDS = 5, 25, 0.5
_BATCHES = (32, 256, 2048)

Steps = dict[Hashable, float]
"""The seconds of each step of predicting one row. Models that share a step have the same key for it."""


class Speed(NamedTuple):
    latency: float
    rows_per_second: float


def sample(corpus: Corpus, size: int) -> Corpus:
    """Rows from all over the table; of dialogues, the first ones."""
    size = min(size, len(corpus))
    return corpus.select(range(size) if corpus.dialogue else (np.arange(size) * len(corpus) // size).tolist())


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _single_rows(corpus: Corpus) -> Iterator[Corpus]:
    """For as long as it is worth timing them."""
    rows, started = np.random.default_rng(0).integers(len(corpus), size=_MOST_CALLS), time.perf_counter()
    for number, row in enumerate(rows.tolist()):
        if number < _FEWEST_CALLS or time.perf_counter() - started < _ENOUGH_SECONDS:
            yield corpus.select([row])


def measure(predictor: Predictor, corpus: Corpus) -> Speed:
    predictor.predict(sample(corpus, 1))
    latency = statistics.median(_seconds(partial(predictor.predict, row)) for row in _single_rows(corpus))
    for size in _BATCHES:
        seconds = _seconds(partial(predictor.predict, rows := sample(corpus, size)))
        if seconds > _ENOUGH_SECONDS / 2:
            break
    return Speed(latency, len(rows) / seconds)


def steps(member: Member, corpus: Corpus, threads: int) -> Steps:
    """Of a member that has predicted before, and so is loaded."""
    laps: dict[Hashable, list[float]] = {}
    for row in _single_rows(corpus):
        texts = member.texts(row, {}, threads)
        for feature in member.features:
            key = (member.report.origin, feature.identity)
            laps.setdefault(key, []).append(_seconds(partial(texts.feature, feature)))
        laps.setdefault(member.name, []).append(_seconds(partial(member.probabilities, texts, threads)))
    return {key: statistics.median(seconds) for key, seconds in laps.items()}

"""The shape of a dialogue: who speaks, for how long, how a turn ends, and what it echoes."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc

_MARKS = [
    re.compile(mark) for mark in (r"[?？]", r"[!！]", r"\.\.\.|…", r"[.。]", r"[,，、;；]", r"[-—~]", r"[\"“”]", r" ")
]


class Speakers(atc.Feature):
    """`known` numbers the training text's regular speakers from 1, others 0; `same` tells any two apart."""

    min_turns: int = 5
    max_speakers: int = 200

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        counts = Counter(who.casefold() for who in texts.corpus.speaker or ())
        return {"names": [who for who, turns in counts.most_common(self.max_speakers) if turns >= self.min_turns]}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        numbers = {who: number for number, who in enumerate(texts.fitted(self)["names"], 1)}
        speakers = [who.casefold() for who in texts.corpus.speaker or [""] * len(texts)]
        return {
            "known": np.array([numbers.get(who, 0) for who in speakers]),
            "same": np.unique(speakers, return_inverse=True)[1],
            "size": len(numbers) + 1,
        }


class Shapes(atc.Feature):
    """`shapes[rows]`: the length, the kind of last mark, and how often each kind of mark occurs."""

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        rows = []
        for text in texts.text:
            last = next(
                (n for n, mark in enumerate(_MARKS, 1) if mark.fullmatch(text[-3:]) or mark.match(text[-1:])), 0
            )
            rows.append([len(text), last, *(len(mark.findall(text)) for mark in _MARKS)])
        return {"shapes": np.array(rows, np.float32)}


def _one_hot(blocks: list[tuple[atc.Rows, int, float]]) -> Any:
    """Side by side, for each block of numbers, its size and its value. -1 sets no column."""
    numbers, sizes, values = map(np.array, zip(*blocks, strict=True))
    rows, block = np.nonzero(numbers.T >= 0)
    columns = (numbers[block, rows] + (sizes.cumsum() - sizes)[block]).astype(np.int32)
    starts = np.searchsorted(rows, np.arange(numbers.shape[1] + 1)).astype(np.int32)
    return sparse.csr_array((values.astype(np.float32)[block], columns, starts), shape=(numbers.shape[1], sizes.sum()))


def turn_taking(texts: atc.Texts) -> Any:
    """Sparse indicators for linear heads: the speaker, the adjacent speakers, and who else speaks nearby."""
    speakers = texts.feature(Speakers())
    known, same, size = speakers["known"], speakers["same"], speakers["size"]
    blocks = [(known[texts.rows], size, 1.0)]
    for offset in texts.window.offsets:
        rows = texts.neighbours(offset)
        blocks.append((np.where(rows < 0, 2, same[rows] == same[texts.rows]), 3, 1.0))
        if abs(offset) == 1:
            blocks.append((np.where(rows < 0, -1, known[rows]), size, 0.5))
    return _one_hot(blocks)


def structure(texts: atc.Texts, tfidf: Any) -> NDArray[np.float32]:
    """Dense columns for trees; NaN where the dialogue has no such neighbour."""
    speakers, shapes = texts.feature(Speakers()), texts.feature(Shapes())["shapes"]
    known, same, rows = speakers["known"], speakers["same"], texts.rows
    first, stop = texts.corpus.bounds
    columns = [*shapes[rows].T, known[rows], rows - first[rows]]
    # How much is still to come is knowledge of later turns.
    if texts.corpus.max_after is None:
        columns += [stop[rows] - rows, (rows - first[rows]) / (stop[rows] - first[rows])]
    own = tfidf[rows]
    for offset in texts.window.offsets:
        other = texts.neighbours(offset)
        values = [same[other] == same[rows], shapes[other, 0], shapes[other, 1]]
        if abs(offset) <= 2:
            values += [known[other], own.multiply(tfidf[other]).sum(1)]
        columns += [np.where(other < 0, np.nan, value) for value in values]
    return np.stack(columns, 1).astype(np.float32)

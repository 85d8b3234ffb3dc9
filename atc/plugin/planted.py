"""Small made-up tasks whose labels are planted in the text, for checking plugins."""

import re
from dataclasses import dataclass

import numpy as np

from atc.data.heads import Head, Heads, Labels
from atc.data.texts import Corpus, Rows, Window

ROWS, TURNS, FOLDS = 360, 6, 4
_FILLER = ("we", "they", "saw", "the", "a", "near", "old", "small", "house", "road", "today", "again")
_SIGNS = (("awful", "great"), ("red", "green", "blue"))


@dataclass(frozen=True)
class Planted:
    corpus: Corpus
    heads: Heads
    labels: Labels
    folds: Rows
    window: Window


def planted(head_count: int, *, dialogues: bool, pairs: bool = False, before: int = 0) -> Planted:
    """Each row holds, among filler, the word that names its class in each head."""
    random = np.random.default_rng(0)
    signs = _SIGNS[:head_count]
    labels = np.stack([random.integers(len(words), size=ROWS) for words in signs], 1)
    texts = []
    for row in labels:
        telling = [words[label] for words, label in zip(signs, row, strict=True)]
        texts.append(" ".join(random.permutation([*random.choice(_FILLER, random.integers(1, 4)), *telling, *telling])))
    corpus = Corpus(
        text=texts,
        second=[" ".join(random.choice(_FILLER, 2)) for _ in texts] if pairs else None,
        speaker=[*map(str, random.choice(["a", "we", "they"], ROWS))] if dialogues else None,
        dialogue=[row // TURNS for row in range(ROWS)] if dialogues else None,
        language="en",
        # Each word depends on the one before it.
        parse=[[(word.start(), n - 1) for n, word in enumerate(re.finditer(r"\S+", text))] for text in texts],
        max_after=0 if dialogues else None,
    )
    heads = Heads(Head(f"head{number}", words) for number, words in enumerate(signs))
    return Planted(corpus, heads, labels, np.arange(ROWS) // TURNS % FOLDS, Window(before, 0))

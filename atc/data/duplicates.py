"""What makes two rows the same."""

from collections import defaultdict
from collections.abc import Hashable
from hashlib import sha256

import numpy as np

from atc.data.classes import canonical
from atc.data.texts import Corpus, Rows


def contents(corpus: Corpus) -> list[Hashable]:
    """Equal for rows that must share a fold. Short turns repeat everywhere, so in dialogues the whole decides."""
    texts = [canonical(text) for text in corpus.text]
    if corpus.dialogue is not None:
        turns = defaultdict(list)
        for number, text in zip(corpus.dialogue, texts, strict=True):
            turns[number].append(text)
        # Each turn compares its whole dialogue, which must not take as long as the dialogue is.
        whole = {number: sha256(ascii(dialogue).encode()).digest() for number, dialogue in turns.items()}
        return [whole[number] for number in corpus.dialogue]
    if corpus.second and not corpus.target:
        return [frozenset(pair) for pair in zip(texts, map(canonical, corpus.second), strict=True)]
    return [text or object() for text in texts]


def questions(corpus: Corpus) -> list[Hashable]:
    """Equal for rows that should have the same label."""
    turns = (np.arange(len(corpus)) - corpus.bounds[0]).tolist()
    targets = [tuple(span) for span in corpus.target] if corpus.target else turns
    return list(zip(contents(corpus), targets, map(canonical, corpus.second or [""] * len(turns)), strict=True))


def twins(corpus: Corpus, training: Corpus) -> Rows:
    """For each row, the first training row that asks the same; -1 if there is none."""
    first = {question: row for row, question in reversed(list(enumerate(questions(training))))}
    return np.array([first.get(question, -1) for question in questions(corpus)], np.int64)

"""Vectors to start words and characters from: skip-gram's, or a file's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import atc
from atc_plugins.text.tokens import TokenSequences
from atc_plugins.words.skipgram import PretrainingText, Skipgram
from atc_plugins.words.vector_files import read_vectors

RANDOM, SKIPGRAM = "random", "skipgram"
_UNKNOWN_RANGE = 0.01


class Alphabet(atc.Feature):
    """`spellings[words of TokenSequences, length]`: each word's first characters; 0 pads and 1 is unknown."""

    sequences: TokenSequences
    length: int

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return {
            "vocabulary": sorted({letter for word in texts.fitted(self.sequences)["vocabulary"] for letter in word})
        }

    def spell(self, texts: atc.Texts, words: Sequence[str]) -> atc.Rows:
        numbers = {letter: number for number, letter in enumerate(texts.fitted(self)["vocabulary"], 2)}
        rows = [[numbers.get(letter, 1) for letter in word[: self.length]] for word in words]
        return np.array([row + [0] * (self.length - len(row)) for row in rows], np.int64)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return {"spellings": self.spell(texts, texts.feature(self.sequences)["spelled"])}


class StartingVectors(atc.Feature):
    """Fits `table[2 + vocabulary, size]` for the words of `sequences`, or with `letters` for their characters."""

    source: atc.TrainingFile
    sequences: TokenSequences
    letters: Alphabet | None = None
    size: int
    epochs: int | None = None
    unlabelled: atc.TrainingFile | None = None

    @property
    def _skipgram(self) -> Skipgram:
        text = PretrainingText(unit=self.sequences.unit, unlabelled=self.unlabelled)
        return Skipgram(text=text, letters=bool(self.letters), size=self.size, epochs=self.epochs)

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        vocabulary = texts.fitted(self.letters or self.sequences)["vocabulary"]
        if self.source == SKIPGRAM:
            trained = texts.fitted(self._skipgram)
            found = dict(zip(trained["vocabulary"], trained["table"], strict=True))
        else:
            found = read_vectors(Path(self.source), set(vocabulary))
        size = len(next(iter(found.values()), range(self.size)))
        table = np.random.default_rng(0).uniform(-_UNKNOWN_RANGE, _UNKNOWN_RANGE, (2 + len(vocabulary), size))
        for number, word in enumerate(vocabulary, 2):
            table[number] = found.get(word, table[number])
        table[0] = 0
        return {"table": table.astype(np.float16)}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        # The table is all there is, and this has it fitted before the folds start.
        texts.fitted(self)
        return {}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return self._skipgram.cost(texts, device) if self.source == SKIPGRAM else 5

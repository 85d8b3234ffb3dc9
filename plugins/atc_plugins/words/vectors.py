"""Vectors to start words and characters from: skip-gram on the training text, or a file's."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import atc
from atc_plugins.text.tokens import Tokens, TokenSequences, Unit
from atc_plugins.words.vector_files import Vector, read_vectors

RANDOM, SKIPGRAM = "random", "skipgram"
_UNKNOWN_RANGE = 0.01
_LINE_TOKENS = 1000


class Passes(NamedTuple):
    window: int
    epochs: int


_WORDS, _CHARACTERS = Passes(5, 8), Passes(10, 15)


def skipgram(rows: Sequence[Sequence[str]], size: int, passes: Passes) -> dict[str, Vector]:
    import fasttext

    # By number, no token can pass for fastText's own markup.
    numbers: dict[str, int] = {}
    lines = [
        " ".join(str(numbers.setdefault(token, len(numbers))) for token in row[start : start + _LINE_TOKENS]) + "\n"
        for row in rows
        for start in range(0, len(row), _LINE_TOKENS)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text("".join(lines) + "0 0\n", "ascii")
        settings = {"dim": size, "ws": passes.window, "epoch": passes.epochs, "minCount": 2, "maxn": 0, "bucket": 0}
        model = fasttext.train_unsupervised(str(Path(folder, "text")), "skipgram", thread=1, verbose=0, **settings)
    known = set(model.words)
    return {token: model.get_word_vector(str(number)) for token, number in numbers.items() if str(number) in known}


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

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        vocabulary = texts.fitted(self.letters or self.sequences)["vocabulary"]
        if self.source == SKIPGRAM:
            rows = Tokens(unit=self.sequences.unit).lists(texts)
            rows = [list("".join(row)) for row in rows] if self.letters else rows
            found = skipgram(list(dict.fromkeys(map(tuple, rows))), self.size, self._passes(texts.language))
        else:
            found = read_vectors(Path(self.source), set(vocabulary))
        size = len(next(iter(found.values()), range(self.size)))
        table = np.random.default_rng(0).uniform(-_UNKNOWN_RANGE, _UNKNOWN_RANGE, (2 + len(vocabulary), size))
        for number, word in enumerate(vocabulary, 2):
            table[number] = found.get(word, table[number])
        table[0] = 0
        return {"table": table.astype(np.float16)}

    def _passes(self, language: str) -> Passes:
        unit: Unit = self.sequences.unit if language == "zh" else "words"
        passes = _CHARACTERS if self.letters or unit == "characters" else _WORDS
        return passes._replace(epochs=self.epochs or passes.epochs)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        # The table is all there is, and this has it fitted before the folds start.
        texts.fitted(self)
        return {}

    def cost(self, texts: atc.Texts, device: str) -> float:
        passes, tokens = (
            self._passes(texts.language),
            sum(map(len, texts.text)) / (1.5 if texts.language == "zh" else 5),
        )
        return 5e-9 * self.size * passes.window * passes.epochs * tokens if self.source == SKIPGRAM else 5

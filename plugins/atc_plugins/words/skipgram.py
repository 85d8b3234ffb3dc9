"""Word2vec on all the text there is to pretrain on."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import atc
from atc_plugins.text.tokens import Tokens, Unit, numbered, parts_of
from atc_plugins.unlabelled import read_lines
from atc_plugins.words.vector_files import Vector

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


class PretrainingText(Tokens):
    """The distinct texts of the corpus, and the lines of `unlabelled`."""

    unlabelled: atc.TrainingFile | None = None

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        corpus = texts.corpus
        rows = [row for part in parts_of(corpus) for row in Tokens(unit=self.unit, part=part).lists(texts)]
        if self.unlabelled:
            rows += corpus.segmenter.split(read_lines(self.unlabelled, corpus), self.unit)
        return numbered([row for row in dict.fromkeys(map(tuple, rows)) if row])

    def tokens(self, texts: atc.Texts) -> float:
        """Roughly how many there are, without reading them."""
        further = Path(self.unlabelled).stat().st_size / 5 if self.unlabelled else 0
        return further + sum(map(len, texts.text)) / (1.5 if texts.language == "zh" else 5)


class Skipgram(atc.Feature):
    """Fits `table[vocabulary, size]`, commonest first, for the words of `text` or with `letters` their characters."""

    text: PretrainingText
    letters: bool = False
    size: int
    epochs: int | None = None

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        rows = [list("".join(row)) if self.letters else row for row in self.text.lists(texts)]
        atc.report_progress("training word vectors", 0)
        found = skipgram(rows, self.size, self._passes(texts.language))
        words = [word for word, _ in Counter(word for row in rows for word in row).most_common() if word in found]
        return {"vocabulary": words, "table": np.array([found[w] for w in words], np.float16).reshape(-1, self.size)}

    def _passes(self, language: str) -> Passes:
        unit: Unit = self.text.unit if language == "zh" else "words"
        passes = _CHARACTERS if self.letters or unit == "characters" else _WORDS
        return passes._replace(epochs=self.epochs or passes.epochs)

    def cost(self, texts: atc.Texts, device: str) -> float:
        passes = self._passes(texts.language)
        return 5e-9 * self.size * passes.window * passes.epochs * self.text.tokens(texts)

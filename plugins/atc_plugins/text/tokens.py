"""Each row's words: as they are, as ids of a fitted vocabulary, and as places in the text."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Any, Literal

import numpy as np

import atc
from atc import Unit as Unit

Part = Literal["text", "second"]
_CHUNK_ROWS = 50
SENTENCE_ENDS = (".", "!", "?", ";", "。", "！", "？", "；", "…")


def strings_of(corpus: atc.Corpus, part: Part) -> list[str]:
    return corpus.text if part == "text" else corpus.second or [""] * len(corpus)


def parts_of(corpus: atc.Corpus) -> list[Part]:
    return ["text"] if corpus.second is None else ["text", "second"]


def numbered(rows: Iterable[Sequence[str]]) -> dict[str, Any]:
    """Row `i` is `ids[starts[i]:starts[i + 1]]`, as numbers in the rows' own `vocabulary`."""
    numbers, ids, starts = defaultdict[str, int](count().__next__), array("i"), array("q", [0])
    for row in rows:
        ids.extend(map(numbers.__getitem__, row))
        starts.append(len(ids))
    return {"ids": np.array(ids, np.int32), "starts": np.array(starts, np.int64), "vocabulary": list(numbers)}


class Tokens(atc.Feature):
    """Each row's tokens, as `ids` into this corpus's own `vocabulary`."""

    unit: Unit = "words"
    part: Part = "text"

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        strings = strings_of(texts.corpus, self.part)
        # Few at a time: as strings, words take much memory, and keep the garbage collector busy.
        chunks = (strings[start : start + _CHUNK_ROWS] for start in range(0, len(strings), _CHUNK_ROWS))
        return numbered(row for chunk in chunks for row in texts.corpus.segmenter.split(chunk, self.unit))

    def lists(self, texts: atc.Texts) -> list[list[str]]:
        """The tokens of every row of the corpus."""
        values = texts.feature(self)
        vocabulary, starts = values["vocabulary"], values["starts"].tolist()
        tokens = [vocabulary[number] for number in values["ids"].tolist()]
        return [tokens[start:end] for start, end in pairwise(starts)]


class TokenSequences(atc.Feature):
    """Each row as ids of a vocabulary fitted on the training text: 0 pads, 1 is unknown.

    `words` number the same tokens among those `spelled` out, known or not, of which `ends` marks the sentence ends.
    """

    unit: Unit = "words"
    max_words: int = 50_000
    min_count: int = 2

    def _lists(self, texts: atc.Texts) -> list[list[str]]:
        corpus = texts.corpus
        speakers = corpus.speaker if corpus.speaker and corpus.speaker_prefix else [""] * len(corpus)
        # Tokens never hold a space, so these marks cannot collide with one. No row is left empty.
        rows = [
            [f"speaker {who.casefold()}", *row]
            for who, row in zip(speakers, Tokens(unit=self.unit).lists(texts), strict=True)
        ]
        if corpus.second is not None:
            seconds = Tokens(unit=self.unit, part="second").lists(texts)
            rows = [[*row, "second text", *second] for row, second in zip(rows, seconds, strict=True)]
        return rows

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        counts = Counter(token for row in self._lists(texts) for token in row)
        return {"vocabulary": [token for token, n in counts.most_common(self.max_words) if n >= self.min_count]}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        numbers = {token: number for number, token in enumerate(texts.fitted(self)["vocabulary"], 2)}
        own = numbered(self._lists(texts))
        spelled = own["vocabulary"]
        return {
            "ids": np.array([numbers.get(token, 1) for token in spelled], np.int32)[own["ids"]],
            "starts": own["starts"],
            "size": len(numbers) + 2,
            "words": own["ids"],
            "spelled": spelled,
            "ends": np.array([token in SENTENCE_ENDS for token in spelled]),
        }


class Places(atc.Feature):
    """The `row`, `start` and `end` in its text of each token of `TokenSequences`; -1 for marks and second texts."""

    unit: Unit = "words"

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        corpus, nowhere = texts.corpus, [(-1, -1)]
        rows = [nowhere + row for row in corpus.segmenter.places(corpus.text, self.unit)]
        if corpus.second is not None:
            lengths = np.diff(texts.feature(Tokens(unit=self.unit, part="second"))["starts"])
            rows = [row + nowhere * (1 + length) for row, length in zip(rows, lengths.tolist(), strict=True)]
        start, end = np.array([place for row in rows for place in row], np.int64).T
        return {"row": np.repeat(np.arange(len(rows)), [*map(len, rows)]), "start": start, "end": end}

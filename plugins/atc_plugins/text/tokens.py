"""Split text into lower-case tokens. jieba segments runs of Chinese characters, and nothing else."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import regex
from numpy.typing import NDArray

import atc

Unit = Literal["words", "characters"]
Part = Literal["text", "second"]

_LETTERS = r"[[\p{L}\p{M}\p{N}]--\p{Han}]+"
_TOKEN = regex.compile(rf"(\p{{Han}}+)|({_LETTERS}(?:'{_LETTERS})*|\S)", regex.V1)


@cache
def _segmenter() -> Any:
    with warnings.catch_warnings(action="ignore"):
        import jieba

    # Built by hand, since `initialize` logs and keeps a cache in the shared temporary folder.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


def tokenize(strings: Sequence[str], unit: Unit = "words") -> list[list[str]]:
    """With `characters`, Chinese is split into single characters; other scripts still into words."""

    @cache
    def segment(han: str) -> list[str]:
        return list(han if unit == "characters" or len(han) == 1 else _segmenter().cut(han))

    @cache
    def split(string: str) -> list[str]:
        runs = _TOKEN.findall(string.lower())
        return [token for han, other in runs for token in (segment(han) if han else (other,))]

    return [split(string) for string in strings]


def strings_of(corpus: atc.Corpus, part: Part) -> list[str]:
    return corpus.text if part == "text" else corpus.second or [""] * len(corpus)


def parts_of(corpus: atc.Corpus) -> list[Part]:
    return ["text"] if corpus.second is None else ["text", "second"]


def ragged(rows: Sequence[Sequence[int]]) -> dict[str, NDArray[Any]]:
    """Row `i` is `ids[starts[i]:starts[i + 1]]`."""
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return {"ids": np.fromiter((n for row in rows for n in row), np.int32, starts[-1]), "starts": starts}


class Tokens(atc.Feature):
    """Each row's tokens, as `ids` into this corpus's own `vocabulary`."""

    unit: Unit = "words"
    part: Part = "text"

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        numbers: dict[str, int] = {}
        rows = tokenize(strings_of(texts.corpus, self.part), self.unit)
        return {
            **ragged([[numbers.setdefault(token, len(numbers)) for token in row] for row in rows]),
            "vocabulary": list(numbers),
        }

    def lists(self, texts: atc.Texts) -> list[list[str]]:
        """The tokens of every row of the corpus."""
        values = texts.feature(self)
        vocabulary, starts = values["vocabulary"], values["starts"].tolist()
        tokens = [vocabulary[number] for number in values["ids"].tolist()]
        return [tokens[start:end] for start, end in pairwise(starts)]


class TokenSequences(atc.Feature):
    """Each row as ids of a vocabulary fitted on the training text: 0 pads, 1 is unknown."""

    unit: Unit = "words"
    max_words: int = 50_000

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
        return {"vocabulary": [token for token, count in counts.most_common(self.max_words) if count > 1]}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        numbers = {token: number for number, token in enumerate(texts.fitted(self)["vocabulary"], 2)}
        rows = [[numbers.get(token, 1) for token in row] for row in self._lists(texts)]
        return {**ragged(rows), "size": len(numbers) + 2}

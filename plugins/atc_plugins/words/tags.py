"""Parts of speech, looked up once for each distinct word."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

import atc
from atc_plugins.text.tokens import TokenSequences

_ENDING = 2


@cache
def _jieba_tags() -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):
        import jieba

    with jieba.Tokenizer().get_dict_file() as file:
        cells = file.read().decode().split()
    return dict(zip(cells[::3], cells[2::3], strict=True))


def tags(words: Sequence[str]) -> list[str]:
    """A Chinese word's tag in jieba's dictionary. Its ending stands in for the tag of a word with cased letters, and
    the Unicode category of its last character for any other's.

    jieba's own tagger reads the same table, and spends its time guessing at the few words that the table lacks.
    """

    def tag(word: str) -> str:
        if unicodedata.name(word[-1], "").startswith("CJK") and word in _jieba_tags():
            return _jieba_tags()[word]
        return f"-{word[-_ENDING:]}" if word[-1].islower() else unicodedata.category(word[-1])

    return [tag(word) for word in words]


class Tags(atc.Feature):
    """`tags[words of TokenSequences]`, from 2 up; 1 is a tag that training hardly met."""

    sequences: TokenSequences
    most: int = 200

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        counts = Counter(tags(texts.fitted(self.sequences)["vocabulary"]))
        return {"vocabulary": [tag for tag, _ in counts.most_common(self.most)]}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        numbers = {tag: number for number, tag in enumerate(texts.fitted(self)["vocabulary"], 2)}
        found = tags(texts.feature(self.sequences)["spelled"])
        return {"tags": np.array([numbers.get(tag, 1) for tag in found], np.int64)}

"""Split text into lower-case words. jieba segments runs of Chinese characters, and nothing else."""

import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

Unit = Literal["words", "characters"]

_LETTERS = r"[[\p{L}\p{M}\p{N}]--\p{Han}]+"
_TOKEN = rf"(\p{{Han}}+)|({_LETTERS}(?:'{_LETTERS})*|\S)"
# Without a dictionary, a letter with its marks is the best word that these scripts offer.
_UNSPACED = r"([\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hiragana}]\p{M}*|[\p{Katakana}ー]+)"


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.V1)


class _Jieba:
    """jieba, which gets the words that start with a character once a text has it.

    It looks up only pieces of the text, and its whole dictionary would cost every process most of a second.
    """

    def __init__(self, dictionary: tuple[str, ...]) -> None:
        with warnings.catch_warnings(action="ignore"):
            import jieba

        # Built by hand, since `initialize` logs and keeps a cache in the shared temporary folder.
        self._tokenizer, self._lock = jieba.Tokenizer(), threading.Lock()
        with self._tokenizer.get_dict_file() as file:
            lines = file.read().decode()
        self._unread = defaultdict[str, str](str)
        for alike in re.finditer(r"(.).*(?:\n\1.*)*", lines):
            self._unread[alike[1]] += f"{alike[0]}\n"
        self._tokenizer.total, self._tokenizer.initialized = sum(map(int, re.findall(r" ([0-9]+)", lines))), True
        # Or jieba's counts would later replace the user's.
        self._read("".join(dictionary))
        self._tokenizer.load_userdict(iter(dictionary))

    def _read(self, text: str) -> None:
        with self._lock:
            if new := self._unread.keys() & text:
                fields = "".join(map(self._unread.pop, new)).split()
                starts = set(words := fields[::3])
                # jieba also wants every start of a word, with a count of zero.
                while starts := {start[:-1] for start in starts if len(start) > 1}:
                    self._tokenizer.FREQ |= dict.fromkeys(starts, 0)
                self._tokenizer.FREQ |= zip(words, map(int, fields[1::3]), strict=True)

    def cut(self, text: str) -> list[str]:
        self._read(text)
        return list(self._tokenizer.cut(text))


_jieba = lru_cache(maxsize=4)(_Jieba)


class Segmenter(NamedTuple):
    """How a corpus is split. `dictionary` holds lines of a jieba user dictionary."""

    dictionary: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    punctuation: bool = True
    unspaced: bool = False

    @property
    def drops(self) -> bool:
        return bool(self.stop_words) or not self.punctuation

    @property
    def whole(self) -> "Segmenter":
        """The same, but dropping nothing."""
        return self._replace(stop_words=(), punctuation=True)

    def split(self, strings: Sequence[str], unit: Unit = "words") -> list[list[str]]:
        """With `characters`, Chinese is split into single characters; other scripts still into words."""
        stop_words, find = set(self.stop_words), _compiled(_TOKEN).findall

        @cache
        def pieces(han: str, other: str) -> list[str]:
            if han:
                by_word = len(han) > 1 and (unit == "words" or stop_words)
                words = _jieba(self.dictionary).cut(han) if by_word else list(han)
            else:
                words = _compiled(_UNSPACED).split(other) if self.unspaced and not other.isascii() else [other]
            words = [word for word in words if word and word not in stop_words]
            if han and unit == "characters":
                return list("".join(words))
            return words if self.punctuation else [word for word in words if not _compiled(r"\p{P}").match(word)]

        @cache
        def words(string: str) -> list[str]:
            return [word for run in find(string.lower()) for word in pieces(*run)]

        return [words(string) for string in strings]

    def places(self, strings: Sequence[str], unit: Unit = "words") -> list[list[tuple[int, int]]]:
        """Where each word of `split` starts and ends in its string."""
        rows = []
        words = self.split(strings, unit)
        for string, every, kept in zip(
            strings, self.whole.split(strings, unit) if self.drops else words, words, strict=True
        ):
            lowered, end, places = string.lower(), 0, list[tuple[int, int]]()
            # A capital such as the dotted I grows when it is lowered.
            origin = len(lowered) > len(string) and [n for n, letter in enumerate(string) for _ in letter.lower()]
            for word in every:
                start = lowered.index(word, end)
                end = start + len(word)
                if len(places) < len(kept) and word == kept[len(places)]:
                    places.append((origin[start], origin[end - 1] + 1) if origin else (start, end))
            rows.append(places)
        return rows

"""Split text into lower-case words. jieba segments runs of Chinese characters, and nothing else."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain, starmap
from typing import Any, Literal, NamedTuple

Unit = Literal["words", "characters"]

_LETTERS = r"[[\p{L}\p{M}\p{N}]--\p{Han}]+"
# jieba's tables know these Chinese characters. Each of the rare others stands alone.
_TOKEN = rf"([\u4e00-\u9fd5]+)|({_LETTERS}(?:'{_LETTERS})*|\S)"
# Without a dictionary, a letter with its marks is the best word that these scripts offer.
_UNSPACED = r"([\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hiragana}]\p{M}*|[\p{Katakana}ー]+)"


@cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.V1)


@lru_cache(maxsize=4)
def _jieba(dictionary: tuple[str, ...]) -> Callable[[str], list[str]]:
    """jieba's Rust port is ten times as fast, and differs only in near ties and in how it weighs a user's words."""
    if not dictionary:
        import rjieba

        return rjieba.cut
    with warnings.catch_warnings(action="ignore"):
        import jieba

    # Built by hand, since `initialize` logs and keeps a cache in the shared temporary folder.
    own = jieba.Tokenizer()
    (own.FREQ, own.total), own.initialized = own.gen_pfdict(own.get_dict_file()), True
    own.load_userdict(iter(dictionary))
    return lambda text: list(own.cut(text))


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
                words = _jieba(self.dictionary)(han) if by_word else list(han)
            else:
                words = _compiled(_UNSPACED).split(other) if self.unspaced and not other.isascii() else [other]
            if stop_words or not han:
                words = [word for word in words if word and word not in stop_words]
            if han and unit == "characters":
                return list("".join(words))
            return words if self.punctuation else [word for word in words if not _compiled(r"\p{P}").match(word)]

        @cache
        def words(string: str) -> list[str]:
            return list(chain.from_iterable(starmap(pieces, find(string.lower()))))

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

"""TF-IDF of character and word n-grams in array arithmetic over a whole batch: no segmenter, no loop over words."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Hashes = NDArray[np.uint32]

# Character n-grams fill the lower half of the slots, and word n-grams the upper half. Slot 0 stands for none.
_BITS = 21
_WORDS = np.uint32(1 << _BITS)
# A text has several character n-grams to each word n-gram.
_WORD_WEIGHT = 2.0
# The scripts from here on are written without spaces, or in syllables, so character n-grams serve as their words.
_UNSPACED = 0x2E80
_CHARACTERS_AT_ONCE = 100_000
# Hashing takes a hundred bytes a character, so a longer string is taken in pieces. Two words fit their overlap.
_LONG_CHARACTERS, _OVERLAP = 500_000, 500


@cache
def _letters() -> NDArray[np.bool_]:
    return np.array([unicodedata.category(chr(code))[0] in "LMN" for code in range(_UNSPACED)] + [False])


def _mixed(values: Hashes) -> Hashes:
    values = values * np.uint32(0x9E3779B1)
    values ^= values >> np.uint32(15)
    return values


def _slot(hashes: Hashes) -> Hashes:
    return (hashes * np.uint32(0x85EBCA6B)) >> np.uint32(32 - _BITS)


def _batches(strings: Sequence[str]) -> list[Sequence[str]]:
    """Small enough for their arrays to stay in the processor's cache. A long string is a batch by itself."""
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    long = lengths > _LONG_CHARACTERS
    numbers = (lengths + 2).cumsum() // _CHARACTERS_AT_ONCE + 2 * long.cumsum() - long
    edges = [0, *(np.flatnonzero(numbers[1:] > numbers[:-1]) + 1).tolist(), len(strings)]
    return [strings[start:stop] for start, stop in pairwise(edges)]


def _slots(strings: Sequence[str], longest: int) -> tuple[Hashes, NDArray[np.int64]]:
    """`[characters, kinds]` slots of the n-grams that start at each character, and where each string starts."""
    padded = [f" {string.lower()} " for string in strings]
    starts = np.cumsum([0, *map(len, padded)])
    codes = np.frombuffer("".join(padded).encode("utf-32-le", "replace") + bytes(4 * longest), np.uint32)
    size, shortest = int(starts[-1]), 1 if longest <= 2 else 2
    slots = np.zeros((size, longest - shortest + 3), np.uint32)
    hashes = np.zeros(size, np.uint32)
    for length in range(1, longest + 1):
        hashes = _mixed(hashes ^ codes[length - 1 : size + length - 1])
        if length >= shortest:
            slots[:, length - shortest] = _slot(hashes)
            # Those that would run into the next string.
            slots[np.maximum(starts[1:, None] - np.arange(1, length), starts[:-1, None]), length - shortest] = 0

    inside = _letters().take(codes[: size + 1], mode="clip")
    if len(first := np.flatnonzero(inside[1:] > inside[:-1]) + 1):
        letters = codes[: size + 1] * inside
        # The sum over its pairs of letters tells a word from nearly all its anagrams.
        words = _mixed(
            np.add.reduceat(_mixed(_mixed(letters[:-1]) ^ letters[1:]) * inside[:-1], first, dtype=np.uint32)
        )
        row = np.repeat(np.arange(len(padded)), np.diff(np.searchsorted(first, starts)))
        slots[first, -2] = _slot(words) | _WORDS
        slots[first[:-1], -1] = (_slot(_mixed(words[:-1]) ^ words[1:]) | _WORDS) * (row[:-1] == row[1:])
    return slots, starts


def _is_long(batch: Sequence[str]) -> bool:
    return len(batch) == 1 and len(batch[0]) > _LONG_CHARACTERS


def _tally(string: str, longest: int) -> NDArray[np.int32]:
    """How often each slot occurs. Taking the overlaps away also removes the n-grams that a piece's ends make up."""
    counts = np.zeros(2 << _BITS, np.int32)
    for start in range(0, len(string), _LONG_CHARACTERS):
        np.add.at(
            counts, _slots([string[start : start + _LONG_CHARACTERS + _OVERLAP]], longest)[0].ravel(), np.int32(1)
        )
        if start:
            np.add.at(counts, _slots([string[start : start + _OVERLAP]], longest)[0].ravel(), np.int32(-1))
    return counts.clip(0)


class NGrams:
    """`slots` are those of the n-grams that it knows, in the order of its columns."""

    def __init__(self, longest: int, slots: Hashes, idf: NDArray[np.float32]) -> None:
        self.longest, self.slots, self.idf = longest, slots, idf
        self._numbers = np.zeros(2 << _BITS, np.int32)
        self._numbers[slots] = np.arange(1, len(slots) + 1)

    @classmethod
    def fitted(cls, strings: Sequence[str], longest: int, most: int) -> "NGrams":
        """The `most` commonest of the n-grams that two or more strings hold."""
        counts = np.zeros(2 << _BITS, np.int32)
        for batch in _batches(strings):
            if _is_long(batch):
                counts += _tally(batch[0], longest) > 0
                continue
            slots, starts = _slots(batch, longest)
            cells = np.sort(slots + np.repeat(np.arange(len(starts) - 1) << 32, np.diff(starts))[:, None], None)
            np.add.at(counts, cells[np.diff(cells, prepend=-1) > 0].astype(np.uint32), np.int32(1))
        common = np.flatnonzero(counts[1:] > 1) + 1
        # Common n-grams lie together, so that their weights stay in the processor's cache.
        kept = common[np.argsort(-counts[common], kind="stable")[:most]].astype(np.uint32)
        idf = (np.log((1 + len(strings)) / (1 + counts[kept])) + 1) * np.where(kept >= _WORDS, _WORD_WEIGHT, 1)
        return cls(longest, kept, idf.astype(np.float32))

    def matrix(self, strings: Sequence[str]) -> Any:
        """Sparse `[strings, n-grams]`, at about unit length. An n-gram that recurs may have several entries."""
        parts = [*map(self._entries, _batches(strings))]
        values, columns, counts = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        bounds = np.append(0, counts.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)
        return sparse.csr_array((values, columns, bounds), shape=(len(strings), len(self.slots)))

    def _entries(self, strings: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        if _is_long(strings):
            times = _tally(strings[0], self.longest)[self.slots]
            held = np.flatnonzero(times).astype(np.int32)
            sums = times[held] * self.idf[held]
            return (sums / np.sqrt(sums @ self.idf[held])).astype(np.float32), held, np.array([len(held)])
        slots, starts = _slots(strings, self.longest)
        numbers = self._numbers.take(slots.ravel())
        known = np.flatnonzero(numbers > 0)
        columns, bounds = numbers.take(known) - 1, np.searchsorted(known, starts * slots.shape[1])
        values, counts = self.idf.take(columns), np.diff(bounds)
        filled = counts > 0
        values /= np.sqrt(np.add.reduceat(values * values, bounds[:-1][filled])).repeat(counts[filled])
        return values, columns, counts

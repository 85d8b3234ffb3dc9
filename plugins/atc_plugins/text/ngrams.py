"""N-grams, counted once a turn with array arithmetic, and TF-IDF and its SVD on top of the counts."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc
from atc_plugins.text.tokens import Part, Tokens, Unit, strings_of

_BITS = 24
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_SYMBOLS = 1_000_000
_MOST_SEARCHED = 100_000


def character_ngrams(language: str) -> int:
    """The longest useful character n-gram: a Chinese character says as much as several letters."""
    return 2 if language.partition("-")[0] in ("zh", "ja", "ko") else 4


def _hashes(symbols: NDArray[np.uint64], longest: int) -> Iterator[NDArray[np.uint64]]:
    """For each length from 1, the hash of the n-gram that starts at each symbol."""
    hashes = np.zeros(len(symbols), np.uint64)
    for skip in range(min(longest, len(symbols))):
        size = len(symbols) - skip
        hashes = (hashes[:size] ^ (hashes[:size] >> np.uint64(29)) ^ (symbols[skip:] + np.uint64(1))) * _MULTIPLIER
        yield hashes >> np.uint64(64 - _BITS)


def _word_symbols(words: Sequence[str]) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(word.encode(errors="replace")) for word in words], np.uint32)


def _character_symbols(string: str) -> NDArray[np.uint32]:
    return np.frombuffer(string.encode("utf-32-le", "replace"), np.uint32)


def _padded(corpus: atc.Corpus, strings: Sequence[str]) -> list[str]:
    """Each string in lower case between spaces, with a space for each character that cleaning drops."""
    if corpus.segmenter.drops:
        kept = ([" "] * len(string) for string in strings)
        blanked = []
        for letters, string, places in zip(kept, strings, corpus.segmenter.places(strings), strict=True):
            for start, end in places:
                letters[start:end] = string[start:end]
            blanked.append("".join(letters))
        strings = blanked
    return [f" {string.lower()} " for string in strings]


def _count(symbols: NDArray[np.uint64], lengths: atc.Rows, longest: int) -> Any:
    """Hashed counts of the n-grams in consecutive rows of symbols."""
    rows, cells = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths), []
    for skip, hashes in enumerate(_hashes(symbols, longest)):
        within = rows[: len(hashes)] == rows[skip:]
        cells.append(rows[skip:][within] << np.uint64(_BITS) | hashes[within])
    keys, counts = np.unique(np.concatenate(cells or [rows]).astype(np.int64), return_counts=True)
    starts = np.searchsorted(keys >> _BITS, np.arange(len(lengths) + 1)).astype(np.int32)
    columns = (keys & ((1 << _BITS) - 1)).astype(np.int32)
    return sparse.csr_array((counts.astype(np.float32), columns, starts), shape=(len(lengths), 1 << _BITS))


def _found(columns: NDArray[Any], hashes: NDArray[Any]) -> tuple[atc.Rows, atc.Rows]:
    """Which of the hashes are among the sorted `columns`, and where."""
    hashes = hashes.astype(columns.dtype)
    first, last = (np.searchsorted(columns, hashes, side) for side in ("left", "right"))
    known = np.flatnonzero(first < last)
    return known, first[known]


def _narrowed(counts: Any, columns: NDArray[Any]) -> Any:
    """`counts[:, columns]`, for which SciPy fills a table of every hash, however few the rows are."""
    if counts.nnz > _MOST_SEARCHED:
        return counts[:, columns]
    known, places = _found(columns, counts.indices)
    starts = np.searchsorted(known, counts.indptr)
    cells = counts.data[known], places.astype(np.int32), starts.astype(np.int32)
    return sparse.csr_array(cells, shape=(counts.shape[0], len(columns)))


class NGramCounts(atc.Feature):
    """`counts[rows, hashed n-grams]`, of every length up to `longest`."""

    unit: Unit
    longest: int
    part: Part = "text"

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        if self.unit == "words":
            tokens = texts.feature(Tokens(part=self.part))
            symbols, starts = _word_symbols(tokens["vocabulary"])[tokens["ids"]], tokens["starts"]
        else:
            strings = _padded(texts.corpus, strings_of(texts.corpus, self.part))
            symbols = _character_symbols("".join(strings))
            starts = np.cumsum([0, *map(len, strings)])
        edges = np.searchsorted(starts, np.arange(_CHUNK_SYMBOLS, starts[-1], _CHUNK_SYMBOLS))
        bounds = sorted({0, *edges.tolist(), len(starts) - 1})
        chunks = [
            _count(symbols[starts[a] : starts[b]].astype(np.uint64), np.diff(starts[a : b + 1]), self.longest)
            for a, b in pairwise(bounds)
        ]
        return {"counts": sparse.vstack(chunks, "csr")}


class TfIdf(atc.Feature):
    """`matrix[rows, n-grams]`: word and character n-grams found in two or more training rows, at unit length."""

    words: int = 2
    characters: int = 3
    part: Part = "text"
    max_ngrams: int = 300_000

    def _counts(self, texts: atc.Texts) -> list[Any]:
        lengths: dict[Unit, int] = {"words": self.words, "characters": self.characters}
        features = [NGramCounts(unit=unit, longest=n, part=self.part) for unit, n in lengths.items() if n]
        return [texts.feature(feature)["counts"] for feature in features]

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        blocks = []
        for counts in self._counts(texts):
            columns, rows = np.unique(counts.indices, return_counts=True)
            kept = np.sort(np.argsort(-rows, kind="stable")[: min(self.max_ngrams, (rows > 1).sum())])
            blocks.append((columns[kept], (np.log((1 + len(texts)) / (1 + rows[kept])) + 1).astype(np.float32)))
        return {"blocks": blocks}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        blocks, fitted = [], texts.fitted(self)["blocks"]
        for counts, (columns, idf) in zip(self._counts(texts), fitted, strict=True):
            block = _narrowed(counts, columns)
            block.data = (1 + np.log(block.data)) * idf[block.indices]
            norms = np.sqrt(len(fitted) * block.multiply(block).sum(1))
            block.data /= np.repeat(norms, np.diff(block.indptr))
            blocks.append(block)
        return {"matrix": sparse.hstack(blocks, "csr", np.float32)}

    def attribution(self, texts: atc.Texts, row: int) -> tuple[atc.Rows, Any]:
        """A row's columns, and a sparse `[those, characters]` matrix that spreads each one's value over its n-grams."""
        corpus, text = texts.corpus, texts.corpus.text[row]
        words = _word_symbols(corpus.segmenter.split([text])[0]), corpus.segmenter.places([text])[0], self.words
        symbols = _character_symbols(_padded(corpus, [text])[0])
        characters = symbols, [(max(0, n - 1), n) for n in range(len(symbols))], self.characters
        values, offset, cells = texts.feature(self)["matrix"][[row]], 0, []
        kinds = [kind for kind in (words, characters) if kind[2]]
        for (symbols, places, longest), (columns, _) in zip(kinds, texts.fitted(self)["blocks"], strict=True):
            for skip, hashes in enumerate(_hashes(symbols.astype(np.uint64), longest)):
                for first, column in np.transpose(_found(columns, hashes)).tolist():
                    covered = range(places[first][0], min(len(text), places[first + skip][1]))
                    cells += [(offset + column, n) for n in covered]
            offset += len(columns)
        where = np.array(cells, np.int64).reshape(-1, 2).T
        spread = sparse.csr_array((np.ones(len(cells)), tuple(where)), shape=(offset, len(text)))[values.indices]
        return values.indices.astype(np.int64), spread.multiply((values.data / spread.sum(1).clip(1))[:, None])

    def cost(self, texts: atc.Texts, device: str) -> float:
        return (2e-6 if texts.language == "zh" else 1e-6) * sum(map(len, strings_of(texts.corpus, self.part)))


class Topics(atc.Feature):
    """`vectors[rows, size]`: TF-IDF reduced by truncated SVD."""

    tfidf: TfIdf
    size: int
    max_ngrams: int = 40_000
    max_rows: int = 30_000

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from sklearn.utils.extmath import randomized_svd

        matrix = texts.feature(self.tfidf)["matrix"]
        frequency = np.bincount(matrix.indices, minlength=matrix.shape[1])
        columns = np.sort(np.argsort(-frequency, kind="stable")[: self.max_ngrams])
        matrix = matrix[:: 1 + len(texts) // self.max_rows][:, columns]
        basis = np.zeros((len(columns), self.size), np.float16)
        if size := min(self.size, *matrix.shape):
            basis[:, :size] = randomized_svd(matrix, size, n_iter=3, random_state=0)[2].T
        return {"columns": columns, "basis": basis}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        state = texts.fitted(self)
        return {"vectors": texts.feature(self.tfidf)["matrix"][:, state["columns"]] @ state["basis"].astype(np.float32)}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 1 + 4e-8 * self.size * sum(map(len, texts.text))

"""Read the wanted words out of a file of word vectors, without holding the rest."""

import gzip
import zlib
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

import atc

Vector = NDArray[np.float32]
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BLOCK_BYTES = 1 << 20
_MOST_DIMENSIONS = 16_384


def read_vectors(path: Path, words: Collection[str]) -> dict[str, Vector]:
    """word2vec text or binary, GloVe, and fastText's `.vec` and `.bin`. A word's first entry in any case wins."""
    if not path.is_file():
        raise atc.AtcError(f'vectors are "random", "skipgram" or a file, but there is no file "{path.name}"')
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            found = _wanted(path, file, words)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise atc.AtcError(f"{path.name} is damaged, or is not a gzip file") from None
    if not any(map(len, found.values())):
        raise atc.AtcError(f"{path.name} has a vector for none of the training text's words")
    return found


def _wanted(path: Path, file: IO[bytes] | gzip.GzipFile, words: Collection[str]) -> dict[str, Vector]:
    first = file.readline(_BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf")
    if first.startswith(_FASTTEXT_MAGIC):
        import fasttext

        if path.suffix == ".gz":
            raise atc.AtcError(f"{path.name} holds a fastText model, which must be unpacked first")
        # It builds a word's vector from its letters, and so has to be loaded whole.
        try:
            model = fasttext.load_model(str(path))
        except (ValueError, MemoryError):
            raise atc.AtcError(f"{path.name} is a damaged fastText model, or too large for memory") from None
        return {word: model.get_word_vector(word) for word in words}
    counted = len(fields := first.split()) == 2 and all(field.isdigit() and len(field) < 13 for field in fields)
    size, binary = int(fields[1]) if counted else len(fields) - 1, counted and ".bin" in path.suffixes
    if size > _MOST_DIMENSIONS:
        raise atc.AtcError(f"{path.name} has vectors of {size:,} numbers, and the limit is {_MOST_DIMENSIONS:,}")
    lines = (line.partition(b" ")[::2] for line in chain([first] * (not counted), file))
    found: dict[str, Vector] = {}
    for number, (spelling, values) in enumerate(_binary(file, size) if binary else lines, 1 + counted):
        word = spelling.decode(errors="replace").lower()
        # A few of GloVe's words hold spaces.
        if word in words and word not in found and (binary or len(values.split()) <= size):
            try:
                vector = np.frombuffer(values, "<f4") if binary else np.array(values.split(), np.float32)
                found[word] = np.asarray_chkfinite(vector.reshape(size))
            except ValueError:
                raise atc.AtcError(f'{path.name}, line {number}: "{word}" does not have {size} numbers') from None
    return found


def _binary(file: IO[bytes] | gzip.GzipFile, size: int) -> Iterator[tuple[bytes, bytes]]:
    rest = b""
    while block := file.read(_BLOCK_BYTES):
        rest, start = rest + block, 0
        while (space := rest.find(b" ", start)) >= 0 and (end := space + 1 + 4 * size) <= len(rest):
            yield rest[start:space].lstrip(b"\n"), rest[space + 1 : end]
            start = end
        rest = rest[start:]

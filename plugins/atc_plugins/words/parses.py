"""Dependency trees, from the table's own column or from spaCy, and distances in them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc
from atc_plugins.text.tokens import Places, Unit

FAR = 127


@lru_cache(maxsize=1)
def _parser(name: str) -> Any:
    try:
        import spacy

        return spacy.load(name, exclude=["ner", "tagger", "lemmatizer", "attribute_ruler", "senter"])
    except (ImportError, OSError) as error:
        raise atc.MissingParse("spaCy" if isinstance(error, ImportError) else f"the spaCy model {name}") from None


def _word_places(texts: atc.Texts) -> list[list[tuple[int, int]]]:
    """Of each row's words, with those that cleaning drops, since a parser needs the whole sentence."""
    if texts.corpus.segmenter.drops:
        return texts.corpus.segmenter.whole.places(texts.corpus.text)
    places, rows = texts.feature(Places()), [list[tuple[int, int]]() for _ in texts.corpus.text]
    for row, start, end in zip(*(places[name].tolist() for name in ("row", "start", "end")), strict=True):
        rows[row] += [(start, end)] * (start >= 0)
    return rows


def _parsed(texts: atc.Texts, name: str) -> list[list[tuple[int, int]]]:
    parser = _parser(name)
    from spacy.tokens import Doc

    places = _word_places(texts)
    words = ([text[start:end] for start, end in row] for text, row in zip(texts.corpus.text, places, strict=True))
    parses = []
    for row, document in zip(
        places, parser.pipe((Doc(parser.vocab, own) for own in words), batch_size=32), strict=True
    ):
        parses.append(
            [(start, -1 if t.head.i == t.i else t.head.i) for (start, _), t in zip(row, document, strict=True)]
        )
        atc.report_progress("parsing", len(parses) / len(places))
    return parses


class Trees(atc.Feature):
    """`node[tokens of TokenSequences]`, or -1; and each node's `parent`. Row `i` has the nodes from `starts[i]`."""

    unit: Unit
    parser: str | None

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        corpus, places = texts.corpus, texts.feature(Places(unit=self.unit))
        language = corpus.language.partition("-")[0]
        parses = corpus.parse or _parsed(
            texts, self.parser or f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"
        )
        starts = np.cumsum([0, *map(len, parses)])
        row = np.repeat(np.arange(len(parses)), np.diff(starts))
        first, head = np.array([word for words in parses for word in words], np.int64).reshape(-1, 2).T
        span = 1 + max(map(len, corpus.text)) + first.max(initial=0)
        node = np.searchsorted(row * span + first, places["row"] * span + places["start"], "right") - 1
        return {
            "node": np.where((places["start"] >= 0) & (node >= starts[places["row"]]), node, -1),
            "parent": np.where(head < 0, np.arange(len(head)), starts[row] + head),
            "starts": starts,
        }

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 0 if texts.corpus.parse else 3 + 5e-5 * sum(map(len, texts.text))


def tree_distances(
    trees: Any, rows: atc.Rows, nodes: atc.Rows, sources: NDArray[np.bool_], most: int
) -> NDArray[np.int8]:
    """`[rows, steps, aspects]` edges from each token to the nearest of the `sources`; `FAR` beyond `most`."""
    first, counts = trees["starts"][rows], trees["starts"][rows + 1] - trees["starts"][rows]
    shift, size = counts.cumsum() - counts - first, int(counts.sum())
    # One spare node at the end stands for the tokens that have none.
    local = np.where(nodes >= 0, nodes + shift[:, None], size)
    parents = trees["parent"][np.arange(size) - shift.repeat(counts)] + shift.repeat(counts)
    edges = sparse.csr_array((np.ones(size, np.float32), (np.arange(size), parents)), shape=(size + 1, size + 1))
    edges += edges.T
    reached = np.zeros((size + 1, sources.shape[2]), bool)
    row, step, aspect = np.nonzero(sources & (nodes >= 0)[..., None])
    reached[local[row, step], aspect] = True
    distances = np.where(reached, 0, FAR).astype(np.int8)
    for distance in range(1, most + 1):
        new = (edges @ reached.astype(np.float32) > 0) & ~reached
        distances[new], reached = distance, reached | new
    return np.asarray(distances[local])

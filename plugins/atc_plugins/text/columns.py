"""Dense columns for trees: TF-IDF reduced by SVD, and the structure of the dialogue."""

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.text.ngrams import TfIdf, Topics, character_ngrams
from atc_plugins.text.structure import structure
from atc_plugins.text.tokens import parts_of

_NEIGHBOUR_TOPICS = 6


def tree_columns(texts: atc.Texts, size: int) -> NDArray[np.float32]:
    """`size` topics for each text of a row. NaN stands where the dialogue has no such neighbour."""
    features = [TfIdf(characters=character_ngrams(texts.language), part=p) for p in parts_of(texts.corpus)]
    topics = [texts.feature(Topics(tfidf=f, size=size))["vectors"] for f in features]
    blocks = [structure(texts, texts.feature(features[0])["matrix"]), *(part[texts.rows] for part in topics)]
    for offset in (offset for offset in texts.window.offsets if abs(offset) == 1):
        rows = texts.neighbours(offset)
        blocks.append(np.where(rows[:, None] < 0, np.nan, topics[0][rows, :_NEIGHBOUR_TOPICS]))
    return np.concatenate(blocks, 1, dtype=np.float32)

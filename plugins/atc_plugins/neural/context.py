"""The last layer of the built-in networks, and the columns that reach it directly."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.neural.model import NeuralModel, NeuralParams
from atc_plugins.text.ngrams import TfIdf, Topics, character_ngrams
from atc_plugins.text.structure import turn_taking

if TYPE_CHECKING:
    from atc_plugins.neural.layers import ContextHead

# Brings the components of a unit vector to the scale of the indicators.
_TOPIC_SCALE = 5


class ContextParams(NeuralParams):
    topics: int = atc.fixed(0, ge=0, le=1024, about="Dimensions of TF-IDF reduced by SVD, as extra features.")
    tied_heads: bool = atc.fixed(False, about="Heads with the same classes add a classifier that they share.")


class ContextModel(NeuralModel):
    def extras(self, texts: atc.Texts) -> NDArray[np.float32]:
        """Turn-taking indicators, and topics."""
        columns = [turn_taking(texts).toarray()]
        if self.params.topics:
            topics = Topics(tfidf=TfIdf(characters=character_ngrams(texts.language)), size=self.params.topics)
            columns.append(_TOPIC_SCALE * texts.feature(topics)["vectors"][texts.rows])
        return np.hstack(columns, dtype=np.float32)

    def head(self, texts: atc.Texts, size: int, dropout: float) -> "ContextHead":
        from atc_plugins.neural.layers import ContextHead

        return ContextHead(size, self.extras(texts[:1]).shape[1], self.heads, dropout, tied=self.params.tied_heads)

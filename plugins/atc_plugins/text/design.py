"""N-grams as the design of a linear model, and which characters of a text its weights rest on."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

import atc
from atc_plugins.heads.design import Design, Matrix
from atc_plugins.merging import side_by_side
from atc_plugins.text.ngrams import TfIdf, character_ngrams
from atc_plugins.text.tokens import Part, parts_of


class NGramParams(atc.Params):
    context_weight: float = atc.tuned(0.5, 0.1, 1, ge=0, about="Scale of the neighbouring turns' n-grams.")
    words: int = atc.fixed(2, ge=0, le=5, about="Longest word n-gram.")
    characters: int | None = atc.fixed(None, ge=1, le=8, about="Longest character n-gram; else by language.")
    max_ngrams: int = atc.fixed(300_000, ge=1, about="The commonest word n-grams kept, and as many of characters.")


class NGramModel(atc.Model):
    """Define `class_weights`."""

    window = atc.Window(1, 1)
    timed = True
    explains_by = "the weights of its n-grams"
    params: NGramParams

    def class_weights(self) -> Matrix:
        """`[columns of the design, all classes]`."""
        raise NotImplementedError

    def _tfidf(self, texts: atc.Texts, part: Part) -> TfIdf:
        characters = self.params.characters or character_ngrams(texts.language)
        return TfIdf(words=self.params.words, characters=characters, part=part, max_ngrams=self.params.max_ngrams)

    def design(self, texts: atc.Texts) -> Design:
        matrices = [texts.feature(self._tfidf(texts, part))["matrix"] for part in parts_of(texts.corpus)]
        matrix = matrices[0] if len(matrices) == 1 else sparse.hstack(matrices, "csr")
        return Design(texts, matrix, self.params.context_weight, speakers=0.5)

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        return self.heads.softmax(self.design(texts) @ self.class_weights())

    @classmethod
    def merge(cls, models: Sequence[Self]) -> atc.Merged | None:
        return side_by_side(models, models[0].design, cls.class_weights) if cls.predict is NGramModel.predict else None

    def explain(self, texts: atc.Texts, classes: atc.Labels) -> Sequence[atc.Weights]:
        """An n-gram's share of the lead that the class has over the others, as far as they are likely."""
        tfidf, weights, blocks = self._tfidf(texts, "text"), self.class_weights(), len(self.design(texts).blocks)
        explained = []
        for row, chosen, proba in zip(texts.rows, classes, self.predict(texts), strict=True):
            columns, spread = tfidf.attribution(texts, row)
            leads = []
            for block, label in zip(self.heads.blocks, chosen, strict=True):
                rivals = (proba[block] + 1e-9) * (np.arange(block.stop - block.start) != label)
                own = weights[columns * blocks, block]
                leads.append(own[:, label] - own @ rivals / rivals.sum())
            explained.append(np.asarray(np.stack(leads) @ spread, np.float32))
        return explained

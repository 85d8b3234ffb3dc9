from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import atc
from atc_plugins.heads.design import Design
from atc_plugins.students.descent import regress
from atc_plugins.students.hashing import NGrams
from atc_plugins.text.context import block_count
from atc_plugins.text.ngrams import character_ngrams

_MOST_WEIGHTS = 30_000_000
_AROUND_TARGET = 24
# Every row has the constant, so it needs less than a rare n-gram's scale.
_CONSTANT = 0.2


def _parts(corpus: atc.Corpus) -> list[list[str]]:
    parts = [corpus.text, *filter(None, [corpus.second])]
    if corpus.target:
        spans = zip(corpus.text, corpus.target, strict=True)
        parts.append([text[max(0, start - _AROUND_TARGET) : end + _AROUND_TARGET] for text, (start, end) in spans])
    return parts


class NGramStudent(atc.Student):
    """A linear model on hashed character and word n-grams, made to predict quickly, without torch or jieba."""

    name = "ngram_student"
    window = atc.Window(2, 2)
    timed = True

    class Params(atc.Params):
        learning_rate: float = atc.tuned(0.8, 0.2, 3, log=True, gt=0, le=100, about="Adagrad's rate for two classes.")
        epochs: int = atc.fixed(15, ge=1, about="Passes over the rows.")
        dropout: float = atc.fixed(0.15, ge=0, lt=1, about="Share of a row's n-grams that a step leaves out.")
        temperature: float = atc.fixed(3.0, ge=1, le=10, about="Above 1, the teacher's unlikely classes count more.")
        context_weight: float = atc.fixed(0.4, ge=0, about="Scale of the neighbouring turns' n-grams.")
        characters: int | None = atc.fixed(None, ge=1, le=8, about="Longest character n-gram; else by language.")
        max_ngrams: int = atc.fixed(300_000, ge=1, about="The commonest n-grams kept; fewer if classes are many.")

    params: Params

    def _design(self, texts: atc.Texts) -> Any:
        corpus = texts.corpus
        in_context = bool(corpus.speaker or texts.window.offsets)
        if not in_context and not np.array_equal(texts.rows, np.arange(len(corpus))):
            corpus = corpus.select(texts.rows.tolist())
        matrix, *others = map(self._ngrams.matrix, _parts(corpus))
        if others:
            likeness = sparse.csr_array(matrix.multiply(others[0]).sum(1)[:, None])
            matrix = sparse.hstack([matrix, *others, likeness], "csr", np.float32)
        return Design(texts, matrix, self.params.context_weight, speakers=0.5) if in_context else matrix

    def teach(self, texts: atc.Texts, targets: atc.Probabilities) -> None:
        params, parts = self.params, _parts(texts.corpus)
        most = min(params.max_ngrams, _MOST_WEIGHTS // (self.heads.width * len(parts) * block_count(texts.window)))
        strings = [part[row] for part in parts[:2] for row in texts.rows.tolist()]
        self._ngrams = NGrams.fitted(strings, params.characters or character_ngrams(texts.language), most)
        design = self._design(texts)
        blocks = [design.sparse() if isinstance(design, Design) else design, np.full((len(texts), 1), _CONSTANT)]
        design = sparse.hstack([*map(sparse.csr_array, blocks)], "csr", np.float32)
        design.sum_duplicates()
        soft = self.softened(targets, params.temperature)
        weights = regress(design, self.heads, soft, params.epochs, params.learning_rate, params.dropout, self.seed)
        weights[-1] *= _CONSTANT
        self.weights = (params.temperature * weights).astype(np.float16)
        self.ngrams = self._ngrams.longest, self._ngrams.slots, self._ngrams.idf
        self._weights = self.weights.astype(np.float32)

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        return self.heads.softmax(self._design(texts) @ self._weights[:-1] + self._weights[-1])

    def load(self, folder: Path) -> None:
        super().load(folder)
        self._ngrams, self._weights = NGrams(*self.ngrams), self.weights.astype(np.float32)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return float(0.1 + params.epochs * sum(map(len, texts.text)) * (5e-8 + 2e-9 * heads.width))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [NGramStudent]

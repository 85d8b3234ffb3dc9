from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

import atc
from atc_plugins.heads.design import Design
from atc_plugins.heads.logistic import class_weights, fit_logistic
from atc_plugins.text.ngrams import NGramCounts
from atc_plugins.text.tokens import Unit

_NGRAMS: tuple[tuple[Unit, int], ...] = (("words", 1), ("words", 2), ("characters", 1), ("characters", 4))
_KNOTS = 3


class Overlaps(atc.Feature):
    """`vectors[rows]`: how much of each text the other repeats, standardised, and bent at the quartiles."""

    def _measures(self, texts: atc.Texts) -> Any:
        if texts.corpus.second is None:
            raise atc.Skip("it compares two texts, and data.pair names no second one")
        columns = []
        for unit, longest in _NGRAMS:
            first, second = (
                texts.feature(NGramCounts(unit=unit, longest=longest, part=part))["counts"]
                for part in ("text", "second")
            )
            shared, sizes = first.minimum(second).sum(1), np.stack([first.sum(1), second.sum(1)]) + 1
            columns += [*(shared / sizes), shared / sizes.max(0), shared / sizes.min(0), *np.log(sizes - shared)]
        numbers = (
            [{w for w in text.split() if any(map(str.isdigit, w))} for text in part]
            for part in (texts.text, texts.corpus.second)
        )
        columns += [*np.log1p([(len(a & b), len(a ^ b)) for a, b in zip(*numbers, strict=True)]).T]
        return np.stack(columns, 1)

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        measures = self._measures(texts)
        return {
            "knots": np.quantile(measures, np.arange(_KNOTS + 1) / (_KNOTS + 1), 0),
            "spread": measures.std(0) + 1e-3,
        }

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        measures, state = self._measures(texts), texts.fitted(self)
        knots = state["knots"]
        parts = [measures - knots[len(knots) // 2], *(np.maximum(measures - knot, 0) / 3 for knot in knots[1:])]
        return {"vectors": np.hstack([part / state["spread"] for part in parts], dtype=np.float32)}


class Overlap(atc.Model):
    """For pairs: logistic regression on the words, characters and numbers that the two texts share."""

    name = "overlap"

    class Params(atc.Params):
        c: float = atc.tuned(0.1, 0.01, 3, log=True, gt=0, about="Inverse strength of the L2 penalty.")

    weights: Any

    def _design(self, texts: atc.Texts) -> Design:
        return Design(texts, texts.feature(Overlaps())["vectors"], context=0.3, speakers=0.5)

    @classmethod
    def fit_folds(cls, models: Sequence[Self], texts: atc.Texts, labels: atc.Labels) -> None:
        first = models[0]
        solved = fit_logistic(first._design(texts), first.heads, labels, 1 / first.params.c)
        for model, weights in zip(models, solved, strict=True):
            model.weights = class_weights(weights)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        self.fit_folds([self], texts, labels[None])

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        return self.heads.softmax(self._design(texts) @ self.weights)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.01 + 3e-6 * len(texts) * heads.width


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Overlap]

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

import atc
from atc_plugins.encoders.source import EncoderModel
from atc_plugins.encoders.vectors import FrozenParams
from atc_plugins.heads.design import Design, Matrix
from atc_plugins.heads.logistic import fit_logistic, predict_logistic
from atc_plugins.heads.ridge import fit_ridge

# Principal components that the ridge heads keep of a neighbouring turn, and that feed the random features.
_CONTEXT_COMPONENTS = 96
_RELU_INPUTS = 512


class ProbeParams(FrozenParams):
    head: Literal["logistic", "ridge", "relu"] = atc.tuned(
        "logistic", choices=["logistic", "ridge", "relu"], about="`relu` is ridge on random ReLU features."
    )
    c: float = atc.tuned(1.0, 0.3, 30, log=True, gt=0, le=1000, about="Inverse strength of the L2 penalty.")
    context_weight: float = atc.tuned(0.3, 0.1, 0.7, ge=0, about="Scale of the neighbouring turns' vectors.")
    relu_features: int = atc.fixed(2048, ge=1, le=16_384, about="Random features of the `relu` head.")


@lru_cache(maxsize=1)
def _directions(inputs: int, count: int) -> Matrix:
    # The legacy generator's stream is frozen, so a saved head finds the same directions under any NumPy.
    return np.asarray(np.random.RandomState(0).standard_normal((inputs, count)) * 2 / count**0.5, np.float32)


class Probe(EncoderModel):
    """A linear or random-feature head on a frozen pretrained encoder."""

    name = "probe"
    window = atc.Window(1, 1)
    trials = 14
    tuning_folds = 5
    Params = ProbeParams
    params: ProbeParams

    @classmethod
    def features(cls, params: ProbeParams) -> Sequence[atc.Feature]:
        return params.features

    def _design(self, texts: atc.Texts) -> Design:
        return Design(texts, self.params.vectors(texts), self.params.context_weight, speakers=0.3)

    def _dense(self, design: Design) -> Matrix:
        if self.params.head == "ridge":
            return design.dense(design.turns.shape[1], _CONTEXT_COMPONENTS)
        linear = design.dense(_RELU_INPUTS, _CONTEXT_COMPONENTS)
        bent = np.maximum(linear[:, :-1] @ _directions(linear.shape[1] - 1, self.params.relu_features), 0)
        return np.concatenate([bent, linear[:, -design.extra.shape[1] :]], 1)

    def _solve(self, texts: atc.Texts, labels: atc.Labels) -> Sequence[Any]:
        design = self._design(texts)
        if self.params.head == "logistic":
            return fit_logistic(design, self.heads, labels, 1 / self.params.c)
        # A squared loss curves about five times as much as a logistic one.
        return fit_ridge(self._dense(design), self.heads, labels, 5 / self.params.c)

    @classmethod
    def fit_folds(cls, models: Sequence[Self], texts: atc.Texts, labels: atc.Labels) -> None:
        for model, weights in zip(models, models[0]._solve(texts, labels), strict=True):
            model.weights = weights

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        self.weights = self._solve(texts, labels[None])[0]

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        design = self._design(texts)
        if self.params.head == "logistic":
            return predict_logistic(design, self.heads, self.weights)
        return self.heads.softmax(self._dense(design) @ self.weights)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.1 + len(texts) * (3e-5 + 2e-6 * heads.width)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Probe]

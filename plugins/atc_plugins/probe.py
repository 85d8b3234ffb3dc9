from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator

import atc
from atc_plugins.encoders.source import EncoderModel, EncoderParams
from atc_plugins.encoders.vectors import LAYERS, FrozenParams
from atc_plugins.finetune import Finetune, FinetuneParams
from atc_plugins.heads.design import Design, Matrix
from atc_plugins.heads.logistic import class_weights, fit_logistic
from atc_plugins.heads.ridge import fit_ridge
from atc_plugins.heads.timing import product_seconds
from atc_plugins.merging import side_by_side

# Principal components that the ridge heads keep of a neighbouring turn, and that feed the random features.
_CONTEXT_COMPONENTS = 96
_RELU_INPUTS = 512
_OF_THE_HEAD = ("head", "c", "context_weight", "relu_features")


class ProbeParams(FrozenParams):
    head: Literal["logistic", "ridge", "relu"] = atc.tuned(
        "logistic", choices=["logistic", "ridge", "relu"], about="`relu` is ridge on random ReLU features."
    )
    c: float = atc.tuned(1.0, 0.3, 30, log=True, gt=0, le=1000, about="Inverse strength of the L2 penalty.")
    context_weight: float = atc.tuned(0.3, 0.1, 0.7, ge=0, about="Scale of the neighbouring turns' vectors.")
    relu_features: int = atc.fixed(2048, ge=1, le=16_384, about="Random features of the `relu` head.")
    pooling: Literal["mean", "attention"] = atc.fixed(
        "mean", about="`attention` learns a query a head over the token states, in place of `head`."
    )
    epochs: int = atc.fixed(8, ge=1, about="Passes that train the attention.")

    @model_validator(mode="before")
    @classmethod
    def _settle_what_attention_ignores(cls, given: Any) -> Any:
        """Settings that train alike become equal, so that they are neither searched nor fitted twice."""
        if not isinstance(given, dict) or given.get("pooling") != "attention":
            return given
        read = {name: value for name, value in given.items() if name not in _OF_THE_HEAD}
        return read | {"layer": "low"} if given.get("layer", "all") == "all" else read

    @field_validator("pooling")
    @classmethod
    def _reads_a_pair_together(cls, pooling: str, info: ValidationInfo) -> str:
        if pooling == "attention" and info.data.get("apart"):
            raise ValueError("it reads the two texts of a pair together, so it cannot go with apart")
        return pooling

    @property
    def attending(self) -> FinetuneParams | None:
        """Attention needs gradients, so it is a fine-tune of no layers."""
        if self.pooling != "attention":
            return None
        source = {name: getattr(self, name) for name in EncoderParams.model_fields}
        top = self.source.taps[LAYERS.index(self.layer) % 3]
        training = {
            "epochs": self.epochs,
            "learning_rate": 2e-3,
            "batch_size": 4096,
            "drop_words": 0.1,
            "tied_heads": True,
        }
        return FinetuneParams(**source, **training, layers=0, top=top, pooling="attention")

    @property
    def highest_layer(self) -> int:
        return self.attending.highest_layer if self.attending else super().highest_layer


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
    explains_by = "attention"

    def __init__(self, params: ProbeParams, heads: atc.Heads, seed: int = 0, device: str = "auto") -> None:
        super().__init__(params, heads, seed, device)
        self._attending = Finetune(params.attending, heads, seed, "cpu") if params.attending else None

    @classmethod
    def features(cls, params: ProbeParams) -> Sequence[atc.Feature]:
        return Finetune.features(params.attending) if params.attending else params.features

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
        if models[0]._attending:
            for model, own in zip(models, labels, strict=True):
                model.fit(texts[(own >= 0).any(1)], own[(own >= 0).any(1)], None)
        else:
            for model, weights in zip(models, models[0]._solve(texts, labels), strict=True):
                model.weights = weights

    @classmethod
    def folds_a_job(cls, params: ProbeParams, heads: atc.Heads) -> int:
        return 1 if params.pooling == "attention" else 5 if heads.width > 16 else super().folds_a_job(params, heads)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        if self._attending:
            self._attending.fit(texts, labels, None)
        else:
            self.weights = self._solve(texts, labels[None])[0]

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        if self._attending:
            return self._attending.predict(texts)
        design = self._design(texts)
        logistic = self.params.head == "logistic"
        return self.heads.softmax(
            design @ class_weights(self.weights) if logistic else self._dense(design) @ self.weights
        )

    @classmethod
    def merge(cls, models: Sequence[Self]) -> atc.Merged | None:
        first = models[0]
        if first._attending or cls.predict is not Probe.predict:
            return None
        if first.params.head == "logistic":
            return side_by_side(models, first._design, lambda model: class_weights(model.weights))
        return side_by_side(models, lambda texts: first._dense(first._design(texts)), lambda model: model.weights)

    def explain(self, texts: atc.Texts, classes: atc.Labels) -> Sequence[atc.Weights] | None:
        return self._attending.explain(texts, classes) if self._attending else None

    def save(self, folder: Path) -> None:
        (self._attending.save if self._attending else super().save)(folder)

    def load(self, folder: Path) -> None:
        (self._attending.load if self._attending else super().load)(folder)

    @classmethod
    def cost(cls, params: ProbeParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        if params.attending:
            return Finetune.cost(params.attending, texts, heads, "cpu")
        rows, size, columns = len(texts), 2 * params.source.checkpoint.size, heads.width - len(heads)
        if params.head == "logistic":
            steps = 20 * max(1, params.c) ** 0.5 * (1 if columns == len(heads) else 2)
            return 0.03 + product_seconds(steps * rows * (4 * size * (columns + 4) + 600 * columns))
        size = size if params.head == "ridge" else params.relu_features
        return 0.03 + product_seconds(size * (0.5 * rows * size + size**2 + 4 * rows * heads.width))

    @classmethod
    def predict_cost(cls, params: ProbeParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        if params.attending:
            return Finetune.predict_cost(params.attending, texts, heads, "cpu")
        return product_seconds(
            len(texts) * (3000 * params.relu_features if params.head == "relu" else 4000 * heads.width)
        )


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [Probe]

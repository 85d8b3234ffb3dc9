from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.text.columns import tree_columns


class LightGBM(atc.PerHeadModel):
    """Boosted trees on TF-IDF reduced by SVD, and on the structure of the dialogue."""

    name = "lightgbm"
    stops_early = timed = True
    runtime = "lightgbm"
    window = atc.Window(2, 2)

    class Params(atc.Params):
        learning_rate: float = atc.tuned(0.06, 0.04, 0.15, log=True, gt=0, about="Shrinkage of each tree.")
        leaves: int = atc.tuned(12, 4, 48, log=True, ge=2, about="Leaves a tree.")
        min_rows: int = atc.tuned(30, 5, 120, log=True, ge=1, about="Fewest rows in a leaf.")
        column_share: float = atc.tuned(0.3, 0.1, 0.6, gt=0, le=1, about="Share of the columns that a tree sees.")
        rounds: int = atc.fixed(600, ge=1, about="Most boosting rounds.")
        topics: int = atc.fixed(64, ge=1, le=1024, about="SVD dimensions.")

    params: Params

    def fit_head(self, texts: atc.Texts, labels: atc.Rows, dev: atc.Dev | None) -> str:
        import lightgbm

        classes = int(labels.max()) + 1
        settings = {
            "objective": "binary" if classes == 2 else "multiclass",
            "num_class": 1 if classes == 2 else classes,
            "learning_rate": self.params.learning_rate,
            "num_leaves": self.params.leaves,
            "min_data_in_leaf": min(self.params.min_rows, 1 + len(texts) // 10),
            "feature_fraction": self.params.column_share,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "lambda_l2": 5,
            "max_bin": 63,
            "early_stopping_round": 30 if dev else 0,
            "seed": self.seed,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        train = lightgbm.Dataset(tree_columns(texts, self.params.topics), labels)
        stop = [train.create_valid(tree_columns(dev.texts, self.params.topics), dev.labels)] if dev else []
        return lightgbm.train(settings, train, self.params.rounds, stop).model_to_string()

    @cached_property
    def _load(self) -> Callable[[str], Any]:
        import lightgbm

        return cache(lambda learner: lightgbm.Booster(model_str=learner))

    def predict_head(self, learner: str, texts: atc.Texts) -> NDArray[np.floating]:
        columns = tree_columns(texts, self.params.topics)
        proba = np.asarray(self._load(learner).predict(columns, num_threads=1))
        return np.stack([1 - proba, proba], 1) if proba.ndim == 1 else proba

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return 0.1 + 4e-5 * len(texts) * (heads.width - len(heads))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [LightGBM]

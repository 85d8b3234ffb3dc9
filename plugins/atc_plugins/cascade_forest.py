import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.heads.design import Matrix
from atc_plugins.heads.forest import Forest, flattened, forest_shares
from atc_plugins.text.columns import tree_columns

Level = list[list[Forest]]
"""For each kind of forest, one for each inner fold."""

# Below every column's values, so that one split sets a missing neighbour apart.
_MISSING = -2


def inner_folds(texts: atc.Texts, count: int, seed: int) -> atc.Rows:
    """A dialogue, or the copies of a text, stay in one fold: else a row's class vector would tell its own label."""
    keys = texts.corpus.dialogue or texts.corpus.text
    numbers: dict[int | str, int] = {}
    groups = np.array([numbers.setdefault(keys[row], len(numbers)) for row in texts.rows])
    groups = groups if len(numbers) > 1 else np.arange(len(texts))
    return np.asarray(np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % count)


class CascadeForest(atc.PerHeadModel):
    """Levels of random forests on TF-IDF reduced by SVD; each also reads the class vectors of the level before."""

    name = "cascade_forest"
    timed = True
    window = atc.Window(1, 1)
    trials = 4
    tuning_folds = 2

    class Params(atc.Params):
        min_rows: int = atc.tuned(3, 1, 20, log=True, ge=1, about="Fewest rows in a leaf.")
        row_share: float = atc.fixed(0.35, gt=0, le=1, about="Share of the rows that a tree draws.")
        trees: int = atc.fixed(30, ge=1, le=2000, about="Trees of a forest in each inner fold.")
        inner_folds: int = atc.fixed(3, ge=2, le=20, about="Folds that give the training rows their class vectors.")
        levels: int = atc.fixed(8, ge=1, le=100, about="Most levels.")
        min_gain: float = atc.fixed(0.01, ge=0, lt=1, about="Share of the Brier score that a new level must remove.")
        topics: int = atc.fixed(64, ge=1, le=1024, about="SVD dimensions.")

    params: Params

    def _columns(self, texts: atc.Texts) -> Matrix:
        return np.nan_to_num(tree_columns(texts, self.params.topics), nan=_MISSING)

    def grow_level(self, rows: Matrix, labels: atc.Rows, folds: atc.Rows, seed: int) -> tuple[Level, Matrix]:
        """The forests, and `[kinds, rows, classes]` from the forest that did not see each row."""
        from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

        kinds, classes, params = (RandomForestClassifier, ExtraTreesClassifier), int(labels.max()) + 1, self.params
        # As a count, since scikit-learn warns of a share that comes to few rows.
        drawn = math.ceil(params.row_share * len(rows) * (1 - 1 / params.inner_folds))
        settings = {"min_samples_leaf": params.min_rows, "bootstrap": True, "max_samples": drawn}
        level: Level = [[] for _ in kinds]
        vectors, random = np.zeros((len(kinds), len(rows), classes), np.float32), np.random.RandomState(seed)
        for kind, forests, own in zip(kinds, level, vectors, strict=True):
            for held in (folds == fold for fold in np.unique(folds)):
                learner = kind(params.trees, random_state=random, **settings)
                # The search for a split reads one column at a time.
                forests.append(flattened(learner.fit(np.asfortranarray(rows[~held]), labels[~held]), classes))
                own[held] = forest_shares(forests[-1], rows[held])
        return level, vectors

    def fit_head(self, texts: atc.Texts, labels: atc.Rows, dev: atc.Dev | None) -> list[Level]:
        columns, folds = self._columns(texts), inner_folds(texts, self.params.inner_folds, self.seed)
        levels, rows, least = list[Level](), columns, np.inf
        for seed in np.random.default_rng(self.seed).integers(2**32, size=self.params.levels).tolist():
            level, vectors = self.grow_level(rows, labels, folds, seed)
            brier = np.square(vectors.mean(0) - (labels[:, None] == np.arange(vectors.shape[2]))).sum()
            if brier >= least * (1 - self.params.min_gain):
                break
            levels, rows, least = [*levels, level], np.hstack([columns, *vectors]), brier
        return levels

    def predict_head(self, learner: list[Level], texts: atc.Texts) -> NDArray[np.floating]:
        columns, vectors = self._columns(texts), list[Matrix]()
        for level in learner:
            rows = np.hstack([columns, *vectors])
            vectors = [np.mean([forest_shares(forest, rows) for forest in forests], 0) for forests in level]
        return np.asarray(np.mean(vectors, 0))

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        trees = params.trees * (params.inner_folds - 1) * min(params.levels, 4) * len(heads)
        return float(trees * (2e-3 + 8e-7 * params.row_share * len(texts) * params.topics**0.5))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [CascadeForest]

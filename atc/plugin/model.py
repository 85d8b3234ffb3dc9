"""The model contract."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from atc.data.heads import Heads, Labels, Probabilities
from atc.data.texts import Texts, Window
from atc.errors import AtcError
from atc.plugin import params as parameters
from atc.plugin.assets import Asset
from atc.plugin.features import Feature
from atc.plugin.state import load_state, save_state

Weights = NDArray[np.float32]
"""`[heads, characters]` of one text; negative where a character speaks against the class."""
Merged = Callable[[Texts], Probabilities]
"""The mean of some fold models' predictions, in one call."""


class Dev(NamedTuple):
    """The fold that tells a model when to stop training."""

    texts: Texts
    labels: Labels


class Model:
    """One fold's model. A plugin gives it a `name`, `fit` and `predict`; the rest is optional."""

    name: ClassVar[str]
    Params: ClassVar[type[parameters.Params]] = parameters.Params

    stops_early: ClassVar[bool] = False
    """Whether `fit` wants a dev fold. If not, it trains on that fold too."""
    window: ClassVar[Window] = Window(0, 0)
    """The window of the first trial."""
    trials: ClassVar[int] = 8
    tuning_folds: ClassVar[int] = 3
    tuning_sample: ClassVar[int] = 20_000
    requires: ClassVar[Sequence[str]] = ()
    """Modules that must be installed."""
    tolerance: ClassVar[float] = 1e-4
    """How far rounding may move a probability when rows are batched differently."""
    runtime: ClassVar[str] = ""
    """Models that name different runtimes never share a process: torch and LightGBM can clash."""
    timed: ClassVar[bool] = False
    """Whether a time budget should time a sample although the class defines `cost`."""

    explains_by: ClassVar[str] = "its own weights"
    """What `explain` shows, to follow the word "By"."""

    keywords: Mapping[str, Sequence[str]] = {}
    """The words that stand for each head, by its name, if `fit` finds any."""
    doubted: Sequence[tuple[int, int]] = ()
    """The corpus row and the head of each label that `fit` took to be wrong."""

    def __init__(self, params: Any, heads: Heads, seed: int = 0, device: str = "auto") -> None:
        self.params = params
        self.heads = heads
        self.seed = seed
        self.device = device

    def fit(self, texts: Texts, labels: Labels, dev: Dev | None) -> None:
        """Learn from `labels[rows, heads]`, in which -1 means not annotated."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(self, texts, labels, dev).")

    def predict(self, texts: Texts) -> Probabilities:
        """Return `[rows, all classes]` probabilities, each head's block summing to 1."""
        raise NotImplementedError(f"{type(self).__name__} must define predict(self, texts).")

    def explain(self, texts: Texts, classes: Labels) -> Sequence[Weights] | None:
        """How much each character of each row's text speaks for `classes`. With None, words are hidden in turn."""
        return None

    @classmethod
    def fit_folds(cls, models: Sequence[Self], texts: Texts, labels: Labels) -> None:
        """Fit several folds at once. `labels[fold, rows, heads]` is -1 outside that fold's training rows."""
        raise NotImplementedError

    @classmethod
    def fits_folds_together(cls) -> bool:
        return not cls.stops_early and cls.defines("fit_folds")

    @classmethod
    def folds_a_job(cls, params: Any, heads: Heads) -> int:
        """The most folds that one call of `fit_folds` gets. Several calls can use several cores."""
        return 100

    @classmethod
    def defines(cls, method: str) -> bool:
        return any(method in vars(kind) for kind in cls.__mro__ if kind is not Model)

    @classmethod
    def prepare(cls, params: Any, language: str) -> Mapping[str, Any]:
        """Fetch what the model needs, and return the parameters that this settles. May raise `Skip`."""
        return {}

    @classmethod
    def fetch(cls, params: Any) -> bool:
        """Download what is too large for `prepare`, once the model is sure to run. Returns whether it did."""
        return False

    @classmethod
    def features(cls, params: Any) -> Sequence[Feature]:
        """Shared features to compute before the folds start. Others are computed on first use."""
        return []

    @classmethod
    def assets(cls, params: Any) -> Sequence[Asset]:
        """What predicting reads from outside the run, for a bundle to take along."""
        return [asset for feature in cls.features(params) for asset in feature.assets()]

    @classmethod
    def merge(cls, models: Sequence[Self]) -> Merged | None:
        """Something quicker than the fitted models one by one, which gives exactly the mean of their predictions."""
        return None

    @classmethod
    def choose_device(cls, requested: str) -> str:
        """Where the model will compute. Each GPU gets one job at a time."""
        return "cpu"

    @classmethod
    def cost(cls, params: Any, texts: Texts, heads: Heads, device: str) -> float:
        """Roughly the seconds that one core needs to fit one fold, without shared features."""
        return 0.1 + 3e-6 * sum(map(len, texts.text))

    @classmethod
    def predict_cost(cls, params: Any, texts: Texts, heads: Heads, device: str) -> float:
        """Likewise for one fold's model to predict the texts."""
        return 0.05 * cls.cost(params, texts, heads, device)

    def save(self, folder: Path) -> None:
        """Write the fitted attributes. Those whose names start with `_` are left out."""
        given = ("params", "heads", "seed", "device", "doubted")
        save_state({k: v for k, v in vars(self).items() if k not in given and k[0] != "_"}, folder)

    def load(self, folder: Path) -> None:
        vars(self).update(load_state(folder))


def checked_predict(model: Model, texts: Texts, merged: Merged | None = None) -> Probabilities:
    """`model.predict`, or what stands for it and its other folds, held to the contract."""
    proba = np.asarray((merged or model.predict)(texts), np.float32)
    expected = (len(texts), model.heads.width)
    if proba.shape != expected:
        raise AtcError(f"predict returned shape {proba.shape}; return {expected}, a column for every class.")
    if not np.isfinite(proba).all():
        raise AtcError("predict returned NaN or infinity; return finite probabilities.")
    sums = np.add.reduceat(proba, [block.start for block in model.heads.blocks], 1)
    if proba.min() < 0 or np.abs(sums - 1).max() > 1e-3:
        raise AtcError("predict must return probabilities that are not negative and sum to 1 in each head.")
    return proba

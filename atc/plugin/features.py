"""Shared features: label-free work that is done once for all folds, trials and models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict

from atc.data.texts import Texts
from atc.plugin.assets import Asset
from atc.plugin.source import digest


@dataclass(frozen=True)
class Work:
    """What a feature may use while it is computed."""

    threads: int
    device: str
    allocate: Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]
    """An array on disk, for values too large for memory. Return it as it is."""
    has: Callable[["Feature"], bool]
    """Whether another feature's values are there for the taking."""
    folder: Path | None = None
    """While fitting, a place in the run that outlives an interruption: for checkpoints, and what other runs reuse."""
    kept: dict[Any, Any] | None = None
    """While predicting, a place that lasts from call to call: for what is slow to load."""


class Feature(BaseModel):
    """Subclass this. The fields identify the feature: equal features are computed once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    parallel: ClassVar[bool] = False
    """Whether it can use `work.threads` cores. Its values must not depend on their number."""

    def fit(self, texts: Texts, work: Work) -> Mapping[str, Any]:
        """Learn from all the training text. The result is saved with the run: see `texts.fitted`."""
        return {}

    def transform(self, texts: Texts, work: Work) -> Mapping[str, Any]:
        """Return arrays, sparse matrices and plain values for all the rows of a corpus."""
        raise NotImplementedError(f"{type(self).__name__} must define transform(self, texts, work).")

    def reuses(self) -> Sequence["Feature"]:
        """Features that make this one cheaper, and so go first if another model declares them."""
        return []

    def assets(self) -> Sequence[Asset]:
        """What `transform` reads from outside the run, for a bundle to take along."""
        return []

    def choose_device(self, requested: str) -> str:
        """Where it will compute. Each GPU gets one job at a time."""
        return "cpu"

    def variant(self, device: str) -> str:
        """Whatever decides the values besides fields and code, such as the precision that a device allows."""
        return ""

    def cost(self, texts: Texts, device: str) -> float:
        """Roughly the seconds that one core needs."""
        return 0.0

    @property
    def identity(self) -> str:
        """Free of the code's digest, so that later code finds what earlier code fitted."""
        return f"{type(self).__name__}-{digest(self.model_dump(mode='json', exclude_defaults=True))}"

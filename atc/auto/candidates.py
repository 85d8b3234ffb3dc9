"""The models that `atc fit` tries, from `recipes/fit/models.yaml`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from atc.recipe.schema import without_region
from atc.recipe.shipped import SHIPPED

LARGE_ROWS = 200_000
_MANY_CLASSES = 10
_NGRAM_PLUGINS = ("naive_bayes", "linear_svm", "linear")
_USUAL_NGRAMS, _MOST_WEIGHTS = 300_000, 32_000_000


class Extent(NamedTuple):
    """A table's rows, the most `classes` in one label column, and the `width` of a row's probabilities."""

    rows: int
    classes: int
    width: int


def most_ngrams(width: int) -> int:
    """A fold has a weight for each n-gram and class, which with a thousand classes would be gigabytes."""
    return min(_USUAL_NGRAMS, _MOST_WEIGHTS // max(1, width))


def is_large(data: Mapping[str, Any], extent: Extent) -> bool:
    """Pairs and dialogues never are, as they do poorly without an encoder."""
    return extent.rows > LARGE_ROWS and not data.keys() & {"pair", "dialogue"}


def candidate_models(data: Mapping[str, Any], extent: Extent, names: Sequence[str] | None) -> dict[str, Any]:
    """Those that suit a recipe's `data`. A name that is not among them is a plugin with its defaults."""
    facts = {without_region(str(data["language"])), *data}
    facts |= {"several"} if len(data["label"]) > 1 else set()
    facts |= {"many"} if extent.classes >= _MANY_CLASSES and "separator" not in data else set()
    models = _suiting(facts | {"large"} if is_large(data, extent) else facts)
    if names is not None:
        known = _suiting(facts) | models
        models = {name: known.get(name.lower(), {}) for name in names}
    if (ngrams := most_ngrams(extent.width)) < _USUAL_NGRAMS:
        for name, entry in models.items():
            if entry.get("plugin", name.lower()) in _NGRAM_PLUGINS:
                entry["params"] = entry.get("params", {}) | {"max_ngrams": ngrams}
    return models


def _suiting(facts: set[str]) -> dict[str, Any]:
    models: dict[str, Any] = {}
    for entry in YAML(typ="safe", pure=True).load(SHIPPED / "fit" / "models.yaml"):
        name, when, unless = entry.pop("name"), entry.pop("when", []), entry.pop("unless", [])
        if facts.issuperset(when) and facts.isdisjoint(unless):
            models.setdefault(name, entry)
    return models

"""The models that `atc fit` tries, from `recipes/fit/models.yaml`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from atc.recipe.shipped import SHIPPED


def candidate_models(keys: Mapping[str, Any], language: str, names: Sequence[str] | None) -> dict[str, Any]:
    """Those that suit the columns in `keys`. A name that is not among them is a plugin with its defaults."""
    facts = {language, *keys, *["several"] * (len(keys["label"]) > 1)}
    models: dict[str, Any] = {}
    for entry in YAML(typ="safe", pure=True).load(SHIPPED / "fit" / "models.yaml"):
        name, when, unless = entry.pop("name"), entry.pop("when", []), entry.pop("unless", [])
        if facts.issuperset(when) and facts.isdisjoint(unless):
            models.setdefault(name, entry)
    return models if names is None else {name: models.get(name.lower(), {}) for name in names}

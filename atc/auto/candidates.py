"""The models that `atc fit` tries, from `recipes/fit/models.yaml`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from atc.recipe.shipped import SHIPPED

_MANY_CLASSES = 10


def candidate_models(data: Mapping[str, Any], classes: int, names: Sequence[str] | None) -> dict[str, Any]:
    """Those that suit a recipe's `data`. A name that is not among them is a plugin with its defaults."""
    facts = {str(data["language"]).lower().partition("-")[0], *data}
    facts |= {"several"} if len(data["label"]) > 1 else set()
    facts |= {"many"} if classes >= _MANY_CLASSES and "separator" not in data else set()
    models: dict[str, Any] = {}
    for entry in YAML(typ="safe", pure=True).load(SHIPPED / "fit" / "models.yaml"):
        name, when, unless = entry.pop("name"), entry.pop("when", []), entry.pop("unless", [])
        if facts.issuperset(when) and facts.isdisjoint(unless):
            models.setdefault(name, entry)
    return models if names is None else {name: models.get(name.lower(), {}) for name in names}

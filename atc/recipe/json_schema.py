"""The recipe schema for editors: `python -m atc.recipe.json_schema > docs/recipe.schema.json`."""

import json
from typing import Any

from atc.recipe.schema import Recipe


def schema_text() -> str:
    """Pydantic's schema, widened to the short forms that the loader accepts."""
    schema = Recipe.model_json_schema()
    # Any key may come from the recipe that this one extends.
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
    entry: dict[str, Any] = {"anyOf": [{"$ref": "#/$defs/ModelEntry"}, {"type": "null"}]}
    schema["properties"]["models"] = {
        "description": Recipe.model_fields["models"].description,
        "anyOf": [{"type": "object", "additionalProperties": entry}, {"type": "array", "items": {"type": "string"}}],
    }
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")

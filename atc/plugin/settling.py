"""A model's parameters from what a command line or a call gives, for use in this process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from atc.errors import AtcError, suggest
from atc.plugin.model import Model


def settled_params(kind: type[Model], given: Mapping[str, Any], language: str, root: Path | None = None) -> Any:
    """`root` is the folder under which stored files lie."""
    try:
        params = kind.Params.model_validate(given, context={"root": root})
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        name = str(next(iter(problem["loc"]), "set"))
        choices = f"\n{suggest(name, kind.Params.model_fields, 'Parameters')}" * (problem["type"] == "extra_forbidden")
        raise AtcError(f"The parameter {name} of {kind.name} is wrong: {problem['msg']}.{choices}") from None
    return kind.Params.model_validate({**dict(params), **kind.prepare(params, language)})

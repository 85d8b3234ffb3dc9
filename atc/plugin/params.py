"""A model's parameters: each field gives its default and its search range together."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, ValidationInfo

from atc.recipe.schema import Range

_STORED = re.compile(r"files/[0-9a-f]{20}/[^/]+$")
borrowed: dict[str, str] = {}
"""Where the files lie that a run names and does not copy. Only a worker that trains knows any."""
_bundled: dict[str, str] = {}
"""The name that each opened asset had in its run, by which fitted features are still found."""


def asset_folder(bundle: Path, value: str) -> Path:
    """Where a bundle keeps the asset that a parameter names."""
    return bundle / "assets" / quote(_portable(value)).replace("/", "+")


def is_stored(value: object) -> bool:
    """Whether a parameter, as a run records it, names one of the run's files."""
    return isinstance(value, str) and bool(_STORED.fullmatch(value))


def _within_run(value: str, info: ValidationInfo) -> str:
    if not (root := (info.context or {}).get("root")):
        return value
    if (asset := asset_folder(Path(root), value)) in Path(root).glob("assets/*"):
        _bundled[asset.as_posix()] = value
        return asset.as_posix()
    return borrowed.get(value) or (Path(root) / value).as_posix() if is_stored(value) else value


def _portable(value: str) -> str:
    name = _bundled.get(value) or next((name for name, path in borrowed.items() if path == value), value)
    return match[0] if (match := _STORED.search(name)) else name


_FILE = AfterValidator(_within_run)
File = Annotated[str, _FILE, PlainSerializer(_portable)]
"""A parameter that may name a file or folder. If it does, the run keeps a copy and the model gets its path."""
_BORROWED = AfterValidator(partial(_within_run))
TrainingFile = Annotated[str, PlainSerializer(_portable), _BORROWED]
"""The same for a file that only training reads. The run keeps no copy."""


class Params(BaseModel):
    """Subclass this as a model's `Params`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def reads_unlabelled(self) -> bool:
        """Whether these values make use of a parameter `unlabelled`. If no model's do, the table is not read."""
        return True

    @classmethod
    def search_space(cls) -> dict[str, Range]:
        ranges = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {name: Range.model_validate(extra) for name, extra in ranges.items() if extra}

    @classmethod
    def file_fields(cls) -> dict[str, bool]:
        """The parameters that may name a file, and whether the run keeps a copy."""

        def marks(annotation: Any) -> list[Any]:
            inner = [mark for part in getattr(annotation, "__args__", ()) for mark in marks(part)]
            return [*getattr(annotation, "__metadata__", ()), *inner]

        found = {name: [*field.metadata, *marks(field.annotation)] for name, field in cls.model_fields.items()}
        return {name: _FILE in own for name, own in found.items() if _FILE in own or _BORROWED in own}


def tuned(
    default: Any,
    low: float | None = None,
    high: float | None = None,
    *,
    log: bool = False,
    choices: Sequence[Any] | None = None,
    about: str | None = None,
    **limits: Any,
) -> Any:
    """A parameter searched from `low` to `high`, or among `choices`. `limits` are pydantic's `ge`, `lt`..."""
    search = Range(low=low, high=high, log=log, choices=None if choices is None else list(choices))
    return Field(default, description=about, json_schema_extra=search.model_dump(), **limits)


def fixed(default: Any, *, about: str | None = None, **limits: Any) -> Any:
    """A parameter that is searched only if a recipe gives it a range."""
    return Field(default, description=about, **limits)

"""Read a recipe and the recipes it extends, remembering where each key was written."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from atc.errors import AtcError, suggest
from atc.recipe.parsing import MAX_BYTES, MAX_DEPTH, MAX_VALUES, parse_yaml, too_deep, too_many
from atc.recipe.schema import Recipe

Key = tuple[str, ...]
MAX_CHAIN = 20
_TABLES = (("train",), ("test",), ("test_labels",), ("unlabelled",), ("predictions",))


@dataclass(frozen=True)
class Origin:
    """Where a key was written, and the folder that its relative paths start from."""

    place: str
    folder: Path


@dataclass(frozen=True)
class Origins:
    """The origin of every key of a recipe."""

    by_key: dict[Key, Origin]

    def __getitem__(self, key: Key) -> Origin:
        return next(self.by_key[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self.by_key)

    def error(self, key: Key, cause: str) -> AtcError:
        return AtcError(f"{self[key].place}: {'.'.join(key) or 'the recipe'} {cause}")

    @contextmanager
    def validating(self, schema: type[BaseModel], prefix: Key = ()) -> Iterator[None]:
        """Turn pydantic's errors about the section at `prefix` into messages with file and line."""
        try:
            yield
        except ValidationError as invalid:
            problems = invalid.errors()
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            problems = [p for p in problems if p["type"] == "extra_forbidden"] or problems
            causes: dict[Key, str] = {}
            for problem in problems[:10]:
                key, valid = _follow(schema, problem["loc"])
                causes.setdefault(prefix + key, _cause(problem, key, valid))
            raise AtcError("\n".join(str(self.error(*cause)) for cause in causes.items())) from None


def _section(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, get_args(annotation))), None)


def _follow(schema: type[BaseModel], location: Sequence[int | str]) -> tuple[Key, list[str]]:
    """The recipe key that a pydantic location means, and the keys allowed beside it."""
    key: list[str] = []
    section: type[BaseModel] | None = schema
    valid: list[str] = []
    for part in map(str, location):
        if section is None or part == "[key]":
            break
        key.append(part)
        if key[:-1] != ["models"] and key[-2:-1] != ["smaller"]:
            valid = list(section.model_fields)
            field = section.model_fields.get(part)
            section = _section(field.annotation) if field else None
    return tuple(key), valid


def _cause(problem: Mapping[str, Any], key: Key, valid: list[str]) -> str:
    kind, value = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        hint = " A model's parameters go under `params`." if "params" in valid else ""
        return f"is not a known key.{hint}\n{suggest(key[-1], valid, 'Keys')}"
    if kind == "missing":
        return "is required."
    shown = "is wrong" if isinstance(value, dict) else f'is "{str(value)[:80]}"'
    if value is None:
        shown = "is empty"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{shown}, which is not allowed.\n{suggest(str(value), choices, 'Choices')}"
    if kind in ("model_type", "dict_type"):
        return f"{shown}, but should hold keys and values, one `key: value` a line."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{shown}: {message[0].lower()}{message[1:]}."


def _plain(node: Any, key: Key, place: str, folder: Path, origins: dict[Key, Origin]) -> Any:
    """Copy parsed YAML into plain containers, and note the line of each key in `origins`."""
    if len(key) > MAX_DEPTH:
        raise too_deep(place)
    if isinstance(node, str) and key[-1:] in _TABLES:
        # A bare file name stands for its `path`, and must not keep the origin of an inherited one.
        origins[*key, "path"] = origins[key]
    if not isinstance(node, dict | list):
        return next((kind(node) for kind in (bool, int, float, str) if isinstance(node, kind)), node)
    lines = getattr(getattr(node, "lc", None), "data", None) or {}
    copied = {}
    for name, value in node.items() if isinstance(node, dict) else enumerate(node):
        inner = (*key, str(name))
        numbered = name in lines and not place.startswith("--set")
        origins[inner] = Origin(f"{place}, line {lines[name][0] + 1}" if numbered else place, folder)
        if key == ("models",) and isinstance(node, list):
            origins["models", str(value)] = origins[inner]
        copied[str(name)] = _plain(value, inner, place, folder, origins)
    return copied if isinstance(node, dict) else list(copied.values())


def _merge(base: Any, update: Any, key: Key = ()) -> Any:
    if key == ("models",):
        if isinstance(update, str):
            update = [name.strip() for name in update.split(",")]
        if isinstance(update, list) and all(isinstance(name, str) for name in update):
            # A list picks models, each with the settings that it already has.
            known = base if isinstance(base, dict) else {}
            return {name: known.get(name, {}) for name in update}
        if isinstance(update, dict):
            update = {name: {} if entry is None else entry for name, entry in update.items()}
    if isinstance(base, str) and isinstance(update, dict) and key[-1:] in _TABLES:
        base = {"path": base}
    if not isinstance(update, dict) or not isinstance(base, dict):
        return update
    # Another file must not inherit this one's checksum, nor a range this one's choices.
    if update.keys() & {"path", "choices"} or "choices" in base or update.keys() >= {"low", "high"}:
        return update
    return base | {name: _merge(base.get(name), value, (*key, name)) for name, value in update.items()}


def _read(
    path: Path, chain: tuple[Path, ...] = (), values: int = 0
) -> tuple[dict[str, Any], dict[Key, Origin], list[Path]]:
    """`chain` holds the recipes that extend this one, and `values` counts theirs."""
    if path.stat().st_size > MAX_BYTES:
        raise AtcError(f"{path} is over {MAX_BYTES:,} bytes, too large to be a recipe.")
    origins: dict[Key, Origin] = {(): Origin(str(path), path.parent)}
    keys = _plain(parse_yaml(path.read_bytes(), str(path)), (), str(path), path.parent, origins)
    if (values := values + len(origins)) > MAX_VALUES:
        raise too_many(f"{path}, with the recipes that extend it,")
    if not isinstance(keys, dict):
        raise AtcError(f"{path} is not a recipe: it should be YAML with keys such as data and models.")
    if not isinstance(keys.get("extends"), str):
        return _merge({}, keys), origins, [path]
    parent, here = path.parent / keys["extends"], Origins(origins)
    if not _is_file(parent):
        raise here.error(("extends",), f'is "{keys["extends"]}", but {_no_file(parent)}')
    if parent.resolve() in (chain := (*chain, path.resolve())):
        raise here.error(("extends",), "leads back to this recipe.")
    if len(chain) >= MAX_CHAIN:
        raise here.error(("extends",), f"makes a chain of more than {MAX_CHAIN} recipes.")
    inherited, inherited_origins, files = _read(parent, chain, values)
    # Two recipes under one name would share a run folder.
    inherited.pop("name", None)
    return _merge(inherited, keys), inherited_origins | origins, [path, *files]


def _is_file(path: Path) -> bool:
    """`Path.is_file` raises for a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def _no_file(path: Path) -> str:
    nearby = sorted(other.name for other in path.parent.glob("*.y*ml")) if os.path.isdir(path.parent) else []  # noqa: PTH112
    return f"there is no file {path}.\n{suggest(path.name, nearby, 'Recipes in that folder')}"


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    origins: Origins
    files: list[Path]

    @property
    def name(self) -> str:
        return self.recipe.name or self.files[0].stem


def parse_setting(setting: str, origins: dict[Key, Origin] | None = None) -> dict[str, Any]:
    """`a.b=1` as nested keys, with the value read as YAML."""
    dotted, equals, text = setting.partition("=")
    place = f"--set {setting}"
    if not equals or not dotted.strip():
        raise AtcError(f"{place}: write key=value, such as tuning.trials=0.")
    update = parse_yaml(text.encode(errors="surrogatepass"), place)
    for part in reversed(dotted.strip().split(".")):
        update = {part: update}
    return dict(_plain(update, (), place, Path(), {} if origins is None else origins))


def load_recipe(path: Path, settings: Sequence[str] = ()) -> LoadedRecipe:
    """Load and validate a recipe. Each of `settings` is `dotted.key=value`, as for `--set`."""
    if not _is_file(path):
        raise AtcError(f"Cannot read the recipe: {_no_file(path)}\n`atc init humor` writes one to start from.")
    keys, origins, files = _read(path)
    for setting in settings:
        written: dict[Key, Origin] = {}
        keys = _merge(keys, parse_setting(setting, written))
        depth = setting.partition("=")[0].count(".")
        origins = written | origins | {key: origin for key, origin in written.items() if len(key) > depth}
    return _validated(keys, origins, files)


def recipe_from(keys: dict[str, Any], place: str, folder: Path) -> LoadedRecipe:
    """A recipe that is not in a file yet. Its paths start from `folder`, and messages blame `place`."""
    return _validated(_merge({}, keys), {(): Origin(place, folder)}, [folder / "recipe.yaml"])


def _validated(keys: dict[str, Any], origins: dict[Key, Origin], files: list[Path]) -> LoadedRecipe:
    located = Origins(origins)
    with located.validating(Recipe):
        recipe = Recipe.model_validate(keys)
    return LoadedRecipe(recipe, located, files)

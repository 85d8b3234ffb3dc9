"""Write a recipe for a table, and run it."""

import io
import itertools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from atc.auto.candidates import LARGE_ROWS, Extent, candidate_models, is_large
from atc.auto.columns import Roles
from atc.auto.frames import Frame
from atc.data.classes import split_labels
from atc.data.cleaning import detect_language
from atc.data.readers import read_table
from atc.data.table import Table
from atc.data.task import RecipeWithTables
from atc.errors import AtcError
from atc.plugin.source import digest
from atc.recipe.load import Key, recipe_from
from atc.recipe.schema import listed
from atc.run.brief import Brief
from atc.run.folder import MARKER, RunFolder
from atc.run.runner import Options, run_recipe
from atc.run.status import Watcher

RECIPE = "recipe.yaml"
_TITLE = "# Written by atc fit. To change it, edit it and give it to atc run. Checksum: "
_VAGUE_NAMES = r"train(ing)?([ _-]?(set|data))?|data(set)?"


@dataclass(frozen=True)
class Request:
    """`columns`, `source` and `data` hold keys of the recipe's `data`, and `settings` its top-level ones."""

    table: Path | Frame
    test: Path | Frame | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    source: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, Path | Frame]:
        """By their keys in the recipe's `data`."""
        return _given({"train": self.table, "test": self.test})

    @property
    def paths(self) -> list[Path]:
        return [path for path in self.inputs.values() if isinstance(path, Path)]

    @property
    def frames(self) -> dict[str, Frame]:
        return {key: frame for key, frame in self.inputs.items() if isinstance(frame, Frame)}


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None and value != []}


def _extent(table: Table, labels: list[str], separator: str | None) -> Extent:
    values = [set(table[name]) - {""} for name in labels]
    if separator:
        values = [{part for cell in cells for part in split_labels(cell, separator)} for cells in values]
    sizes = [*map(len, values)]
    return Extent(len(table.rows), max(sizes), sum(sizes) * (2 if separator else 1))


def _run_name(table: Path | Frame) -> str:
    """The table's name, or its folder's if that says more."""
    if isinstance(table, Frame):
        return "table"
    name = re.sub(r"[^\w.\- ]", "_", table.name.partition(".")[0]).lstrip(" -")
    if re.fullmatch(_VAGUE_NAMES, name.lower()) and len(table.parts) > 1:
        name = re.sub(r"[^\w.\- ]", "_", table.resolve().parent.name).lstrip(" -.")
    return name[:70].strip() or "table"


def _from_folder(path: Path, folder: Path | None) -> str:
    if folder:
        # Windows has no relative path to another drive.
        with suppress(ValueError):
            return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return path.absolute().as_posix()


class Fitting:
    """The recipe for a request, and the folder that it will run in."""

    def __init__(self, request: Request, out: Path | None, options: Options, watcher: Watcher) -> None:
        self._request, self._options, self._watcher = request, options, watcher
        self._sources = self._given_sources()
        table = self._read("train", [name for names in _given(request.columns).values() for name in listed(names)])
        self._data, name = self._infer(table), _run_name(request.table)
        self._extent = _extent(table, self._data["label"], self._data.get("separator"))
        if is_large(self._data, self._extent) and options.models is None:
            watcher.note(
                f"With over {LARGE_ROWS:,} rows, encoders are left out to save memory. "
                "To have one, name the models, as in --models linear,probe."
            )
        self._tables: dict[Key, Table] = {("data", key): frame.table for key, frame in request.frames.items()}
        # Read again with its columns known, a row that is too short for one of them is refused.
        if not table.padded:
            self._tables["data", "train"] = table
        for path in request.paths:
            if path.resolve() in (out or Path("runs", name)).resolve().parents:
                raise AtcError(f"The run would be saved inside its input, {path}. Choose an --out outside it.")
        if out is None:
            places = (Path("runs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
            out = next(place for place in places if not self._obstacle(place))
            name = out.name
        elif obstacle := self._obstacle(out):
            raise AtcError(f"{out} {obstacle}. Choose another --out.")
        if (out / RECIPE).exists() and _is_edited((out / RECIPE).read_text("utf-8", "replace")):
            raise AtcError(
                f"{out / RECIPE} was edited. Run it with `atc run {out / RECIPE} --out {out}`, or choose another --out."
            )
        self.folder, self._name = RunFolder(out), name

    def _given_sources(self) -> dict[str, dict[str, Any]]:
        """How to read each input. A sheet or a member is the training table's alone."""
        request, train = self._request, _given(self._request.source)
        test = {key: value for key, value in train.items() if key in ("encoding", "header")}
        sources = {"train": train, "test": test}
        return {key: {} if key in request.frames else sources[key] for key in request.inputs}

    def _read(self, key: str, expected: list[str]) -> Table:
        given = self._request.inputs[key]
        return given.table if isinstance(given, Frame) else read_table(given, expected, **self._sources[key])

    def _test_like(self, table: Table) -> Table | None:
        """The test table, if it has any of the same columns. It is read for good, or refused, once they are known."""
        with suppress(AtcError):
            test = self._read("test", table.columns) if self._request.test else None
            if test and any(name in test for name in table.columns):
                return test
        return None

    def _infer(self, table: Table) -> dict[str, Any]:
        request, columns = self._request, _given(self._request.columns)
        roles = Roles(table, columns, self._test_like(table), separator_given=bool(request.data.get("separator")))
        roles.infer()
        for notice in (f"Columns of {table.name}. {roles.summary}", *roles.notices):
            self._watcher.note(notice)
        language = detect_language(table.joined(columns["text"]))
        data = {**self._sources, **columns, "separator": roles.separator, "language": language} | _given(request.data)
        return _given(data | {"separator": None if data["separator"] == "none" else data["separator"]})

    def _located(self, folder: Path | None) -> dict[str, Any]:
        """The `data` section, with paths that start from `folder`, or else absolute ones."""
        data = dict(self._data)
        for key, given in self._request.inputs.items():
            path = given.file if isinstance(given, Frame) else _from_folder(given, folder)
            data[key] = {"path": path, **data[key]} if data[key] else path
        return data

    def _obstacle(self, out: Path) -> str | None:
        """Why the folder is not this run's to write in."""
        for path in self._request.paths:
            if out.resolve() in (path.resolve(), *path.resolve().parents):
                return f"holds the input {path.name}"
        if not out.exists() or (out.is_dir() and not any(out.iterdir())):
            return None
        if not (out / MARKER).exists():
            return "already holds something that is not a run"
        # A run that was cut off before it kept its rows has nothing to lose, and may lack its recipe.
        if not (out / "data").exists() and not (out / "run.json").exists():
            return None
        with suppress(OSError, YAMLError, KeyError, TypeError):
            theirs, ours = YAML(typ="safe", pure=True).load(out / RECIPE)["data"], self._located(out)
            paths = [
                data["train"] if isinstance(data["train"], str) else data["train"]["path"] for data in (theirs, ours)
            ]
            moved = Path(paths[0]).name == Path(paths[1]).name and not (out / paths[0]).exists()
            if (paths[0] == paths[1] or moved) and theirs["label"] == ours["label"] and self._is_like_its_copy(out):
                return None
        return "holds a run on another table or label"

    def _is_like_its_copy(self, out: Path) -> bool:
        """A table from memory has no path to be known by, so it must share most of the rows that the run kept."""
        if not isinstance(frame := self._request.table, Frame):
            return True
        kept = set((out / frame.file).read_bytes().splitlines())
        return 2 * len(kept.intersection(frame.copy.encode().splitlines())) > len(kept)

    def run(self) -> None:
        models = candidate_models(self._data, self._extent, self._options.models)
        settings = {"name": self._name, "budget_order": "listed", **_given(self._request.settings)}
        loaded = recipe_from({**settings, "data": self._located(None), "models": models}, "atc fit", self.folder.path)

        def keep(brief: Brief) -> dict[str, str]:
            yaml, text = YAML(), io.StringIO()
            yaml.default_flow_style, yaml.width = None, 120
            yaml.representer.ignore_aliases = lambda _: True
            plugins = [_from_folder(file, self.folder.path) for file in brief.plugin_files]
            chosen = {"metric": brief.judge.metric.name, "plugins": plugins}
            selected = {name: models.get(name) or None for name in brief.selected}
            yaml.dump({"data": self._located(self.folder.path), **settings, **_given(chosen), "models": selected}, text)
            copies = {frame.file: frame.copy for frame in self._request.frames.values()}
            return {RECIPE: f"{_TITLE}{digest(text.getvalue())}\n{text.getvalue()}", **copies}

        loaded = RecipeWithTables(loaded.recipe, loaded.origins, loaded.files, self._tables)
        run_recipe(loaded, self.folder, replace(self._options, keep=keep), self._watcher)


def _is_edited(recipe: str) -> bool:
    title, _, body = recipe.partition("\n")
    return title != _TITLE + digest(body)

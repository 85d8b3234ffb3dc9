"""A finished run, as Python code uses it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

from atc.data.dataset import Dataset
from atc.data.heads import Head
from atc.data.readers.typed import column_table, frame_table
from atc.data.table import Table, normal
from atc.deploy.explanation import explain
from atc.deploy.predictor import Prediction, Predictor
from atc.deploy.tables import class_columns
from atc.errors import AtcError
from atc.plugin.discovery import Plugin
from atc.report import explanations
from atc.report.audit import Audit
from atc.report.leaderboard import leaderboard_rows
from atc.report.runs import Run

Plugins = Plugin | str | Sequence[Plugin | str]


def as_plugins(plugins: Plugins) -> list[Plugin]:
    listed = plugins if isinstance(plugins, Sequence) and not isinstance(plugins, str) else [plugins]
    return [Path(plugin) if isinstance(plugin, str) else plugin for plugin in listed]


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _named(row: Any, columns: Sequence[str]) -> Any:
    """A row of a frame, as `iloc`, `apply` or `itertuples` gives it, becomes a dict. Anything else stays."""
    series = hasattr(row, "iloc") and row.ndim == 1
    names = row.index if series else getattr(row, "_fields", ())
    if {*map(normal, columns)}.isdisjoint(normal(name) for name in names if isinstance(name, str)):
        return row
    return dict(zip(names, row.astype(object).where(row.notna(), None) if series else row, strict=True))


def as_table(name: str, rows: Any, columns: Sequence[str]) -> Table:
    """A data frame, a list of dicts, or rows without names, whose cells then go to `columns` in order."""
    if hasattr(rows, "columns") or isinstance(rows, Mapping):
        return frame_table(name, rows)
    rows = rows.astype(object).where(rows.notna(), None).tolist() if hasattr(rows, "notna") else list(rows)
    rows = [row if _is_cell(row) else _named(row, columns) for row in rows]
    if all(isinstance(row, Mapping) for row in rows):
        return frame_table(name, rows)
    if all(map(_is_cell, rows)):
        return column_table(name, {columns[0]: rows})
    for number, row in enumerate(rows, 1):
        if _is_cell(row) or isinstance(row, Mapping) or not len(rows[0]) == len(row) <= len(columns):
            raise AtcError(
                f"{name}, row {number}: rows without column names must be alike, and hold no more than "
                f"{', '.join(columns)}. Give a data frame to name the columns."
            )
    return frame_table(name, [dict(zip(columns, row, strict=False)) for row in rows])


def _value(head: Head, name: str) -> Any:
    return name if head.kind == "text" or not name else json.loads(name.lower())


class Trained:
    """Each method that takes `rows` gives one answer for one text or row, and else a list with one a row."""

    interrupted = False
    """Whether Ctrl-C cut short the `fit` that returned this."""

    def __init__(self, predictor: Predictor, plugins: Sequence[Plugin]) -> None:
        self._predictor, self._heads = predictor, predictor.heads
        self._run = Run(predictor.folder.path, plugins)

    def __repr__(self) -> str:
        return f"<atc: {self._predictor.model} of {self.path}>"

    @property
    def path(self) -> Path:
        return self._predictor.folder.path

    def _one_row(self, rows: Any) -> list[Any] | None:
        """A list of it, if `rows` is a single text or row."""
        if rows is None or type(rows).__name__ == "NAType":
            return [None]
        if isinstance(rows, str | bytes | Number):
            return [rows]
        rows = _named(rows, self._predictor.manifest.columns.inputs)
        return [rows] if isinstance(rows, Mapping) and any(map(_is_cell, rows.values())) else None

    def _dataset(self, rows: Any) -> Dataset:
        if isinstance(rows, PathLike):
            return self._predictor.read(Path(rows))
        rows = self._one_row(rows) or rows
        if not (isinstance(rows, Iterable) or hasattr(rows, "columns")):
            raise AtcError(f"The input is a {type(rows).__name__}. Give a text, a row, a list of them or a data frame.")
        return self._predictor.dataset(as_table("the input", rows, self._predictor.manifest.columns.inputs))

    def prediction(self, rows: Any) -> Prediction:
        """Probabilities and class numbers as arrays, in the order of the rows."""
        dataset = self._dataset(rows)
        found = self._predictor.predict(dataset.corpus)
        return Prediction(found.proba[dataset.table_order], found.predicted[dataset.table_order])

    def _answers(self, rows: Any, columns: dict[str, list[Any]]) -> Any:
        answers = [
            dict(zip(columns, row, strict=True)) if len(row) > 1 else row[0]
            for row in zip(*columns.values(), strict=True)
        ]
        return answers[0] if self._one_row(rows) else answers

    def predict(self, rows: Any, precision: float | None = None) -> Any:
        """A label; a list of them for a joined column; a dict for several columns. None where it abstains."""
        if _is_empty(rows):
            return []
        heads, found, columns = self._heads, self.prediction(rows), {}
        cutoffs = self._predictor.cutoffs(precision) if precision else [0.0] * len(heads.columns)
        confidence = heads.confidence(found.proba, found.predicted).T
        for (column, own), sure, cutoff in zip(heads.columns.items(), confidence, cutoffs, strict=True):
            values = [[_value(heads[n], name) for name in heads[n].classes] for n in own]
            cells = [
                [names[1] for names, given in zip(values, row, strict=True) if given]
                if heads[own[0]].column
                else values[0][row[0]]
                for row in found.predicted[:, own].tolist()
            ]
            columns[column] = [cell if answered else None for cell, answered in zip(cells, sure >= cutoff, strict=True)]
        return self._answers(rows, columns)

    def predict_proba(self, rows: Any) -> Any:
        """A dict from class to probability; for several label columns, one for each."""
        if _is_empty(rows):
            return []
        proba, columns = self.prediction(rows).proba, {}
        for column, places in class_columns(self._heads).items():
            names = [_value(self._heads[self._heads.columns[column][0]], name) for name in places]
            columns[column] = [dict(zip(names, row, strict=True)) for row in proba[:, list(places.values())].tolist()]
        return self._answers(rows, columns)

    def explain(self, row: str | Mapping[str, Any]) -> list[dict[str, Any]]:
        """What `atc explain --json` prints."""
        explanation = explain(self._predictor, self._dataset(self._one_row(row) or [row]).corpus)
        return explanations.records(self._heads, explanation, explanations.shown_heads(self._heads, explanation))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise AtcError(f"{self.path} was fitted again or removed after it was opened. Load it again.") from None

    def leaderboard(self) -> list[dict[str, Any]]:
        """What `atc leaderboard --json` prints."""
        with self._reading():
            return leaderboard_rows(self._run)

    def audit(self) -> list[dict[str, str]]:
        """The rows of the sheet that `atc audit` writes."""
        with self._reading():
            sheet = Audit(self._run).worksheet()
        return [dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows]


def _is_empty(rows: Any) -> bool:
    return not isinstance(rows, str | bytes) and hasattr(rows, "__len__") and not len(rows)


def load(
    path: str | PathLike[str],
    model: str = "stack",
    *,
    plugins: Plugins = (),
    workers: int | None = None,
    device: str = "auto",
) -> Trained:
    """Open a finished run. `plugins` are the files or classes of models that are not installed."""
    return Trained(Predictor(Path(path).absolute(), model, as_plugins(plugins), workers, device), as_plugins(plugins))

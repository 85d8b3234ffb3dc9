"""Rows as a program hands them over: texts, tuples, dicts and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

from atc.data.readers.typed import column_table, frame_table
from atc.data.table import Table, normal
from atc.errors import AtcError
from atc.recipe.schema import Columns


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


def one_row(rows: Any, columns: Columns) -> list[Any] | None:
    """A list of it, if `rows` is a single text or row."""
    if isinstance(rows, str | bytes | Number):
        return [rows]
    if rows is None or type(rows).__name__ == "NAType":
        return [None]
    rows = _named(rows, columns.inputs)
    return [rows] if isinstance(rows, Mapping) and any(map(_is_cell, rows.values())) else None


def input_table(name: str, rows: Any, columns: Columns, *, dialogue: bool = False) -> Table:
    """With `dialogue`, the rows are the turns of one dialogue, in order. A single row is one anyway."""
    if not (isinstance(rows, Iterable) or hasattr(rows, "columns")):
        raise AtcError(f"The input is a {type(rows).__name__}. Give a text, a row, a list of them or a data frame.")
    implied = (columns.dialogue, columns.order) if dialogue else ()
    table = as_table(name, rows, [column for column in columns.inputs if column not in implied])
    if dialogue or len(table.rows) == 1:
        return as_dialogue(table, columns)
    if columns.dialogue and columns.dialogue not in table:
        raise AtcError(
            f'{name} has no column "{columns.dialogue}". Give each row its dialogue, or set `dialogue` to true if '
            "the rows are the turns of one."
        )
    return table


def as_dialogue(table: Table, columns: Columns) -> Table:
    """Add what a single dialogue need not spell out. Turns that tie in order stay as they stand."""
    implied = {columns.dialogue: "0", columns.order: "0", columns.speaker: ""}
    added = {column: cell for column, cell in implied.items() if column and column not in table}
    if not added:
        return table
    return replace(table, columns=[*table.columns, *added], rows=[[*row, *added.values()] for row in table.rows])

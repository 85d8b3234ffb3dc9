"""Cells that have types, as in JSON, Parquet, workbooks and data frames, become text."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from atc.data.readers import pieces
from atc.data.table import Table, refuse_large, refuse_wide
from atc.errors import AtcError

_MOST_KEYS = 500
_PARQUET_ROWS = 256
# By name, since two are pandas', which need not be installed.
_GAPS = ("NoneType", "NAType", "NaTType")


def cell_text(value: Any) -> str:
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, str):
        value = value.tolist() if hasattr(value, "tolist") else value
        if type(value).__name__ in _GAPS or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
            return str(int(value))
        if isinstance(value, list | tuple | set):
            items = [*map(cell_text, value)]
            value = json.dumps(sorted(items) if isinstance(value, set) else items, ensure_ascii=False)
        elif isinstance(value, bytes):
            value = value.decode(errors="replace")
    # JSON can spell half an emoji, which UTF-8 cannot.
    return str(value).encode(errors="replace").decode()


def _flat(columns: Mapping[Any, Sequence[Any]], depth: int = 4) -> dict[Any, Sequence[Any]]:
    """A column of objects becomes a column for each of their keys, such as `meta.source`."""
    flat: dict[Any, Sequence[Any]] = {}
    for column, cells in columns.items():
        if depth and any(isinstance(c, dict) for c in cells) and all(isinstance(c, dict | None) for c in cells):
            keys = dict.fromkeys(key for cell in cells for key in cell or ())
            if len(keys) <= _MOST_KEYS:
                flat |= _flat({f"{column}.{key}": [(c or {}).get(key) for c in cells] for key in keys}, depth - 1)
                continue
        flat[column] = cells
    return flat


def column_table(name: str, columns: Mapping[Any, Sequence[Any]], lines: Sequence[int] | None = None) -> Table:
    if len({len(cells) for cells in columns.values()}) > 1:
        raise AtcError(f"The columns of {name} differ in length.")
    try:
        columns = _flat(columns)
        refuse_wide(name, 1, len(columns))
        rows = [list(row) for row in zip(*([*map(cell_text, cells)] for cells in columns.values()), strict=True)]
    except RecursionError:
        raise AtcError(f"{name} has a cell that is nested too deeply.") from None
    if not rows:
        raise AtcError(f"{name} has no rows.")
    names = [str(column).strip() for column in columns]
    strings = {n for n, cells in zip(names, columns.values(), strict=True) if any(isinstance(c, str) for c in cells)}
    lines = list(lines or range(1, len(rows) + 1))
    return Table(name, None, names, rows, lines, strings=frozenset(strings)).within_limits()


def record_table(name: str, records: Sequence[Any], lines: Sequence[int] | None = None, first: int = 1) -> Table:
    """Records that have no `lines` are counted from `first`."""
    if all(isinstance(record, list | tuple) for record in records):
        records = [{f"column{n}": cell for n, cell in enumerate(record, 1)} for record in records]
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            place = f"line {lines[number]}" if lines else f"item {first + number}"
            raise AtcError(f'{name}, {place}: a row must be an object, such as {{"text": "...", "label": "..."}}.')
    columns = dict.fromkeys(column for record in records for column in record)
    refuse_wide(name, len(records), len(columns))
    cells = {column: [record.get(column) for record in records] for column in columns}
    return column_table(name, cells, lines or range(first, first + len(records)))


def keyed_table(name: str, outer: Mapping[Any, Mapping[Any, Any]]) -> Table:
    """As pandas writes a frame: each column's cells by their index, or each row by its number."""
    inner = list(outer.values())
    if all(str(key).isdigit() for key in outer) and not all(str(key).isdigit() for key in inner[0]):
        return record_table(name, inner)
    keys = dict.fromkeys(key for cells in inner for key in cells)
    refuse_wide(name, len(keys), len(inner))
    return column_table(name, {column: [*map(cells.get, keys)] for column, cells in outer.items()})


def parquet_parts(name: str, file: IO[bytes], whole: bool) -> Iterator[Table]:
    import pyarrow
    from pyarrow import parquet

    try:
        # By default, a row group is read at once, and one may hold the whole file.
        reader = parquet.ParquetFile(file, buffer_size=pieces.PIECE_BYTES, pre_buffer=False)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        refuse_large(name, sum(group.total_byte_size for group in groups) * whole)
        batches, size, rows, done = [], 0, 0, 0
        for batch in reader.iter_batches(_PARQUET_ROWS, use_threads=False):
            batches.append(batch)
            refuse_large(name, size := size + batch.nbytes)
            rows += batch.num_rows
            if rows == reader.metadata.num_rows or (size >= pieces.PIECE_BYTES and not whole):
                yield column_table(name, pyarrow.Table.from_batches(batches).to_pydict(), range(done + 1, rows + 1))
                batches, size, done = [], 0, rows
        if rows != reader.metadata.num_rows:
            raise ValueError(f"it should have {reader.metadata.num_rows:,} rows, but has {rows:,}.")
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise AtcError(f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def frame_table(name: str, frame: Any) -> Table:
    """A pandas, polars or Arrow table, a mapping of columns, or a list of rows."""
    if hasattr(frame, "isna"):
        if frame.columns.has_duplicates:
            raise AtcError(f'{name} has two columns named "{frame.columns[frame.columns.duplicated()][0]}".')
        frame = frame.astype(object).where(frame.notna(), None).to_dict("list")
    elif hasattr(frame, "to_pydict"):
        frame = frame.to_pydict()
    elif hasattr(frame, "to_dicts"):
        frame = frame.to_dicts()
    if not isinstance(frame, Mapping):
        return record_table(name, frame.tolist() if hasattr(frame, "tolist") else list(frame))
    if frame and all(isinstance(cells, Mapping) for cells in frame.values()):
        return keyed_table(name, frame)
    for column, cells in frame.items():
        if isinstance(cells, str | bytes | Mapping) or not isinstance(cells, Iterable):
            raise AtcError(f'{name}: "{column}" is a {type(cells).__name__}, but a column is a list of cells.')
    return column_table(name, {column: list(cells) for column, cells in frame.items()})

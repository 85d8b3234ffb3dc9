"""Sources whose cells have types: JSON, Parquet, workbooks and data frames."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from atc.data.readers.layout import named_header
from atc.data.table import Row, Table, normal, refuse_large
from atc.errors import AtcError, suggest

_MOST_KEYS = 500


def cell_text(value: Any) -> str:
    if not isinstance(value, str):
        value = value.tolist() if hasattr(value, "tolist") else value
        if value is None or (isinstance(value, float) and math.isnan(value)):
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
    columns = _flat(columns)
    rows = [list(row) for row in zip(*([*map(cell_text, cells)] for cells in columns.values()), strict=True)]
    if not rows:
        raise AtcError(f"{name} has no rows.")
    names = [str(column).strip() for column in columns]
    strings = {n for n, cells in zip(names, columns.values(), strict=True) if any(isinstance(c, str) for c in cells)}
    return Table(name, None, names, rows, list(lines or range(1, len(rows) + 1)), strings=frozenset(strings))


def record_table(name: str, records: Sequence[Any], lines: Sequence[int] | None = None) -> Table:
    if all(isinstance(record, list | tuple) for record in records):
        records = [{f"column{n}": cell for n, cell in enumerate(record, 1)} for record in records]
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            place = f"line {lines[number]}" if lines else f"item {number + 1}"
            raise AtcError(f'{name}, {place}: a row must be an object, such as {{"text": "...", "label": "..."}}.')
    columns = dict.fromkeys(column for record in records for column in record)
    return column_table(name, {column: [record.get(column) for record in records] for column in columns}, lines)


def json_table(name: str, text: str) -> Table:
    """JSON Lines; or one document with a list of rows, or with columns as pandas writes them."""
    try:
        try:
            document = json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return _json_lines(name, text)
    except json.JSONDecodeError as error:
        raise AtcError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise AtcError(f"{name} cannot be read as JSON: {error}") from None
    if not isinstance(document, dict):
        return record_table(name, document if isinstance(document, list) else [document])
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return record_table(name, [dict(zip(document["columns"], row, strict=False)) for row in document["data"]])
    values = list(document.values())
    tables = [
        key for key, value in document.items() if value and isinstance(value, list) and isinstance(value[0], dict)
    ]
    if len(tables) > 1:
        raise AtcError(f"{name} holds several tables: {', '.join(tables)}. Save each as a file of its own.")
    if tables:
        return record_table(name, document[tables[0]])
    if values and all(isinstance(value, dict) for value in values):
        by_row = all(key.isdigit() for key in document) and not all(key.isdigit() for key in values[0])
        keys = dict.fromkeys(key for value in values for key in value)
        return record_table(name, values if by_row else [{c: v.get(k) for c, v in document.items()} for k in keys])
    is_columns = values and all(isinstance(value, list) for value in values)
    return column_table(name, document) if is_columns else record_table(name, [document])


def _json_lines(name: str, text: str) -> Table:
    records = {}
    for line, source in enumerate(io.StringIO(text, newline=""), 1):
        if source.strip():
            try:
                records[line] = json.loads(source, strict=False)
            except ValueError:
                raise AtcError(f"{name}, line {line}: JSON Lines needs one whole object a line.") from None
    return record_table(name, list(records.values()), list(records))


def parquet_table(name: str, content: bytes) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        refuse_large(name, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        return column_table(name, file.read().to_pydict())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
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
    if isinstance(frame, Mapping):
        return column_table(name, {column: list(cells) for column, cells in frame.items()})
    return record_table(name, frame.tolist() if hasattr(frame, "tolist") else list(frame))


def workbook_rows(name: str, content: bytes, sheet: str | None, names: set[str]) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [title for title in book.sheet_names if not sheet or normal(title) == normal(sheet)]
        cells = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }
    except CalamineError as error:
        raise AtcError(f"{name} cannot be read as a workbook: {error}") from None
    sheets = {
        title: [(line, texts) for line, row in enumerate(rows, 1) if "".join(texts := [*map(cell_text, row)]).strip()]
        for title, rows in cells.items()
    }
    # With no names to look for, only a sheet of one column or of a few notes can be told from a table.
    found = {
        title: named_header(rows, names)[0][0] if names else (len(rows[-1][1]) > 1) * (1 + (len(rows) > 5))
        for title, rows in sheets.items()
        if rows
    }
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) != 1:
        choices = suggest(sheet or "", book.sheet_names, "Sheets")
        raise AtcError(f"Name one sheet of {name} with --sheet, or with `sheet` in a recipe.\n{choices}")
    return sheets[best[0]]

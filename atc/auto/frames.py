"""A table from memory, and the copy of it that a run keeps."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from atc.data.readers.typed import frame_table
from atc.data.table import Table


class Frame(NamedTuple):
    """`copy` is the content of the run's `file`, from which its recipe reads the same table."""

    table: Table
    file: str
    copy: str


def as_frame(name: str, file: str, rows: Any) -> Frame:
    table = frame_table(name, rows)
    copy = _json_lines(table)
    return Frame(replace(table, unit="row", checksum=hashlib.sha256(copy.encode()).hexdigest()), file, copy)


def _json_lines(table: Table) -> str:
    """A cell that was no string is written as what it was, so that labels come back in their own type."""

    def typed(column: str, cell: str) -> Any:
        if column not in table.strings:
            with suppress(ValueError):
                return json.loads(cell.lower() if cell in ("True", "False") else cell or "null")
        return cell

    records = (
        {column: typed(column, cell) for column, cell in zip(table.columns, row, strict=True)} for row in table.rows
    )
    return "".join(json.dumps(record) + "\n" for record in records)

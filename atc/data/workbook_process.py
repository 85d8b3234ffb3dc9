"""The process of `readers.workbooks`: a workbook on standard input becomes JSON on standard output."""

import io
import json
import sys
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from atc.data.table import normal


def _cap_memory(size: int) -> None:
    # Windows has no such limits, and one that is lower already cannot be raised.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _book(content: bytes, wanted: str) -> dict[str, Any]:
    book, sheets = CalamineWorkbook.from_filelike(io.BytesIO(content)), {}
    for title in book.sheet_names:
        if not wanted or normal(title) == normal(wanted):
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            # By default, an error such as #N/A looks like an empty cell.
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[title] = [(line, row) for line, row in enumerate(rows, 1) if row.count("") < len(row)]
    return {"titles": book.sheet_names, "sheets": sheets}


def _text(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else str(cell)


if __name__ == "__main__":
    _cap_memory(int(sys.argv[1]))
    try:
        sys.stdout.write(json.dumps(_book(sys.stdin.buffer.read(), sys.argv[2]), default=_text))
    except CalamineError as error:
        json.dump({"error": str(error)}, sys.stdout)

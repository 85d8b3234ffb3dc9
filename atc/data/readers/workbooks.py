"""Excel and OpenDocument workbooks.

calamine lays a sheet out in full and copies a shared text into each of its cells, so a tiny file can ask for gigabytes,
and failing to get them ends the process. It therefore runs in a process of its own, under a cap on memory.
"""

import io
import json
import subprocess
import sys
import zipfile
from contextlib import suppress
from typing import IO, Any

from atc.data.readers.layout import named_header
from atc.data.readers.opening import refuse_swollen
from atc.data.readers.typed import cell_text
from atc.data.table import Row, refuse_large
from atc.errors import AtcError, suggest

_BASE_BYTES, _BYTES_A_BYTE = 512 << 20, 16


def workbook_rows(name: str, file: IO[bytes], size: int, sheet: str | None, names: set[str]) -> list[Row]:
    book = load_book(name, file, size, sheet)
    sheets = {
        title: [(line, texts) for line, row in rows if "".join(texts := [*map(cell_text, row)]).strip()]
        for title, rows in book["sheets"].items()
    }
    # With no names to look for, only a sheet of one column or of a few notes can be told from a table.
    found = {
        title: named_header(rows, names)[0][0] if names else (len(rows[-1][1]) > 1) * (1 + (len(rows) > 5))
        for title, rows in sheets.items()
        if rows
    }
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) != 1:
        choices = suggest(sheet or "", book["titles"], "Sheets")
        raise AtcError(f"Name one sheet of {name} with --sheet, or with `sheet` in a recipe.\n{choices}")
    return sheets[best[0]]


def load_book(name: str, file: IO[bytes], size: int, sheet: str | None) -> Any:
    """All its `titles`, and under `sheets` each wanted one's filled rows, as line and cells."""
    refuse_large(name, size)
    content = file.read()
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    refuse_swollen(name, len(content), size)
    refuse_large(name, size)
    cap = _BASE_BYTES + _BYTES_A_BYTE * size
    command = [sys.executable, "-P", "-m", "atc.data.workbook_process", str(cap), sheet or ""]
    done = subprocess.run(command, input=content, capture_output=True)
    if done.returncode:
        raise AtcError(
            f"{name} cannot be read as a workbook: it is damaged, or needs more than its limit of {cap >> 20:,} MiB "
            "of memory. Delete any stray cell far from the table, or save the sheet as CSV."
        )
    if "error" in (book := json.loads(done.stdout)):
        raise AtcError(f"{name} cannot be read as a workbook: {book['error']}")
    return book

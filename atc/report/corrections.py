"""Tell an audit's sheet that someone has worked on from a file that may be replaced."""

from pathlib import Path

from atc.data.readers.decoding import decode, guess_encoding
from atc.data.readers.delimited import delimited_rows
from atc.data.readers.workbooks import load_book
from atc.data.table import normal
from atc.errors import AtcError
from atc.report.audit import Line

# Any two mark a sheet, since its owner may rename or delete columns.
_MARKS = {"finding", "suggested", "corrected"}
_WRITTEN = {*Line._fields} - {"corrected"}
_HEAD_BYTES = 20_000
_HEAD_ROWS = 30


def may_hold_corrections(path: Path) -> bool:
    """Whether it is an audit's sheet with a cell or tab that atc did not fill, or may be one and cannot be read."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        tabs = [tab for tab in _tabs(path) if tab]
    except (AtcError, OSError):
        return True
    for rows in tabs:
        for number, cells in enumerate(rows[:_HEAD_ROWS]):
            if len(_MARKS & {*map(normal, cells)}) > 1:
                written = {n for n, name in enumerate(cells) if normal(name) in _WRITTEN}
                added = (cell for row in rows[number + 1 :] for n, cell in enumerate(row) if n not in written)
                return len(tabs) > 1 or number > 0 or any(map(str.strip, added))
    return False


def _tabs(path: Path) -> list[list[list[str]]]:
    """The rows of each tab. A text file is parsed only if it starts like an audit's sheet."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(b"PK\x03\x04"):
            file.seek(0)
            tabs = load_book(path.name, file, path.stat().st_size, None)["sheets"].values()
            return [[[*map(str, cells)] for _, cells in tab] for tab in tabs]
        # Without its zero bytes, UTF-16 spells these words as the other encodings do.
        if sum(mark.encode() in head.replace(b"\0", b"").lower() for mark in _MARKS) < 2:
            return []
        content = head + file.read()
    text = decode(path.name, content, guess_encoding(content)).text
    return [[cells for _, cells in delimited_rows(path.name, text, _MARKS)]]

"""Write tables as CSV or as a workbook, so that free text stays text and labels, ids and numbers stay exact."""

import codecs
import csv
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO, NamedTuple

from atc.errors import AtcError

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*")
# Only what Excel shows again digit for digit.
_EXACT_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,4})\.\d{0,5}[1-9]|[01]\.\d{6}")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_CHUNK_ROWS, _CHUNK_BYTES = 500, 1 << 20


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_csv(rows: Iterable[Sequence[str]], exact: Collection[int] = ()) -> str:
    """The columns at the positions `exact` are written as they are."""
    lines: list[str] = []
    # The writer quotes only the characters of its own line ending, and a bare \r would end a row too.
    writer = csv.writer(SimpleNamespace(write=lambda line: lines.append(line[:-2] + "\n")), lineterminator="\r\n")
    writer.writerows([cell if n in exact else as_text(cell) for n, cell in enumerate(row)] for row in rows)
    return "".join(lines)


def refuse_large_sheet(rows: int, columns: int) -> None:
    if rows >= _EXCEL_ROWS or columns > _EXCEL_COLUMNS:
        raise AtcError(f"A sheet holds {_EXCEL_ROWS - 1:,} rows of {_EXCEL_COLUMNS:,} columns. Write CSV instead.")


def _prepend(file: IO[bytes], start: bytes) -> None:
    size = file.tell()
    for position in reversed(range(0, size, _CHUNK_BYTES)):
        file.seek(position)
        chunk = file.read(min(_CHUNK_BYTES, size - position))
        file.seek(position + len(start))
        file.write(chunk)
    file.seek(0)
    file.write(start)
    file.seek(size + len(start))


class Output(NamedTuple):
    """A table to write, whose `rows` are taken as they come. `exact` are the positions of its labels and ids."""

    columns: list[str]
    rows: Iterable[Sequence[str]]
    exact: Collection[int] = ()
    for_scorer: bool = False
    """A program reads it, so it never gets a byte order mark."""

    def csv_chunks(self) -> Iterator[str]:
        header, rows = to_csv([self.columns], self.exact if self.for_scorer else ()), iter(self.rows)
        while chunk := header + to_csv(islice(rows, _CHUNK_ROWS), self.exact):
            yield chunk
            header = ""

    def csv(self) -> str:
        return "".join(self.csv_chunks())

    def write(self, file: IO[bytes], suffix: str) -> None:
        """`file` is empty. If it is open for writing only, its first rows decide on the byte order mark."""
        if suffix.lower() == ".xlsx":
            self._write_workbook(file)
            return
        decided = self.for_scorer
        for number, chunk in enumerate(self.csv_chunks()):
            # Without the mark, Excel reads UTF-8 in the machine's own encoding.
            if not (decided or chunk.isascii()):
                decided = True
                if not number:
                    file.write(codecs.BOM_UTF8)
                elif file.readable():
                    _prepend(file, codecs.BOM_UTF8)
            file.write(chunk.encode())

    def _write_workbook(self, file: IO[bytes]) -> None:
        import xlsxwriter

        with tempfile.TemporaryDirectory(prefix="atc-", ignore_cleanup_errors=True) as scratch:
            book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            for row, cells in enumerate(chain([self.columns], self.rows)):
                refuse_large_sheet(row, len(cells))
                for column, cell in enumerate(cells):
                    if len(cell) > _EXCEL_CHARACTERS:
                        raise AtcError(f"Row {row} has a text too long for Excel's cells. Write CSV instead.")
                    if row and _EXACT_NUMBER.fullmatch(cell):
                        sheet.write_number(row, column, float(cell))
                    elif cell.startswith("<r>"):
                        # As a plain string, XlsxWriter would take it for markup of its own.
                        sheet.write_rich_string(row, column, *cell[:2], cell[2:])
                    elif cell:
                        sheet.write_string(row, column, cell)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None

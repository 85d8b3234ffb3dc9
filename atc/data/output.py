"""Write tables as CSV or as a workbook, so that free text stays text and labels, ids and numbers stay exact."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

from atc.errors import AtcError

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*")
# Only what Excel shows again digit for digit.
_EXACT_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,4})\.\d{0,5}[1-9]|[01]\.\d{6}")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767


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


class Output(NamedTuple):
    """A table to write. `exact` are the positions of its labels and ids."""

    columns: list[str]
    rows: Sequence[Sequence[str]]
    exact: Collection[int] = ()
    for_scorer: bool = False
    """A program reads it, so it never gets a byte order mark."""

    def csv(self) -> str:
        return to_csv([self.columns], self.exact if self.for_scorer else ()) + to_csv(self.rows, self.exact)

    def file(self, suffix: str) -> bytes:
        if suffix.lower() == ".xlsx":
            return self._workbook()
        text = self.csv()
        # Without the mark, Excel reads UTF-8 in the machine's own encoding.
        return text.encode("utf-8" if text.isascii() or self.for_scorer else "utf-8-sig")

    def _workbook(self) -> bytes:
        import xlsxwriter

        if len(self.rows) >= _EXCEL_ROWS or len(self.columns) > _EXCEL_COLUMNS:
            raise AtcError(f"A sheet holds {_EXCEL_ROWS - 1:,} rows of {_EXCEL_COLUMNS:,} columns. Write CSV instead.")
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            for row, cells in enumerate((self.columns, *self.rows)):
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
        return buffer.getvalue()

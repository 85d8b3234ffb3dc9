"""A table with every cell as text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from atc.errors import AtcError, suggest

MAX_BYTES = 1 << 30
MAX_CELL, MAX_COLUMNS = 10_000_000, 16_384
Row = tuple[int, list[str]]
"""A row's line in its file, and its cells."""


def normal(name: str) -> str:
    """A column's name without what people vary: case, width, and the marks between words."""
    return re.sub(r"[\s_\-\ufeff]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def refuse_large(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise AtcError(f"{name} holds more than 1 GiB, which is the limit for a table. Split or sample it.")


def refuse_wide(name: str, rows: int, columns: int) -> None:
    """Called before short rows are filled up, which could take far more memory than the file does."""
    if columns > MAX_COLUMNS:
        raise AtcError(f"{name} has {columns:,} columns, which is over the limit of {MAX_COLUMNS:,}.")
    refuse_large(name, rows * columns)


@dataclass(frozen=True)
class Table:
    """`lines` holds each row's line in the file, for messages. `notices` tell what reading had to put up with."""

    name: str
    encoding: str | None
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    notices: list[str] = field(default_factory=list)
    strings: frozenset[str] = frozenset()
    """The columns that a typed source gave as strings, so that "1" there is no number."""
    checksum: str = ""
    padded: bool = False
    """Whether short rows were filled up, which is an error once one of the lacking columns is expected."""
    unit: str = "line"
    """What `lines` count."""
    from_arguments: bool = False
    """One row given on the command line, which has no place that an error could name."""

    @property
    def described(self) -> str:
        return f"{self.name} (read as {self.encoding})" if self.encoding else self.name

    def _matches(self, column: str) -> list[int]:
        exact = [index for index, name in enumerate(self.columns) if name == column]
        return exact or [index for index, name in enumerate(self.columns) if normal(name) == normal(column)]

    def __contains__(self, column: str) -> bool:
        return bool(self._matches(column))

    def position(self, column: str) -> int:
        matches = self._matches(column)
        if not matches:
            raise MissingColumn(column, self)
        if len(matches) > 1:
            raise AtcError(f'{self.name} has {len(matches)} columns named "{column}". Rename all but one.')
        return matches[0]

    def __getitem__(self, column: str) -> list[str]:
        position = self.position(column)
        return [row[position] for row in self.rows]

    def joined(self, columns: Sequence[str]) -> list[str]:
        """Each row's cells in these columns, with a space between them."""
        return [" ".join(cells) for cells in zip(*map(self.__getitem__, columns), strict=True)]

    def select(self, rows: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def within_limits(self) -> "Table":
        if max(map(len, chain.from_iterable(self.rows)), default=0) > MAX_CELL:
            row = next(row for row, cells in enumerate(self.rows) if max(map(len, cells)) > MAX_CELL)
            raise self.error(row, f"a cell is over the limit of {MAX_CELL:,} characters.")
        return self

    def error(self, row: int, cause: str) -> AtcError:
        if self.from_arguments:
            return AtcError(cause[:1].upper() + cause[1:])
        return AtcError(f"{self.name}, {self.unit} {self.lines[row]}: {cause}")


class MissingColumn(AtcError):
    def __init__(self, column: str, table: Table) -> None:
        self.column = column
        self.table_name = table.name
        self.choices = suggest(column, table.columns, "Columns")
        super().__init__(f'{table.name} has no column "{column}".\n{self.choices}')

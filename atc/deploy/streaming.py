"""A table of any size, as batches of rows that keep their order and hold whole dialogues."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from atc.data.classes import plain_number
from atc.data.readers import opened, read_parts
from atc.data.table import MAX_BYTES, Table
from atc.errors import AtcError
from atc.recipe.schema import Columns

_BATCH_ROWS, _BATCH_PROBABILITIES = 10_000, 2_000_000


class _DialogueEnds:
    """How many rows the table has up to each dialogue's last. On disk, since there may be any number of them."""

    def __init__(self, database: sqlite3.Connection, column: str) -> None:
        self._database, self._column = database, column
        database.execute("CREATE TABLE ends (dialogue TEXT PRIMARY KEY, row INTEGER) WITHOUT ROWID")

    def note(self, part: Table, before: int) -> None:
        ends = {cell: row for row, cell in enumerate(part[self._column], before + 1)}
        # Two spellings may name one dialogue, and the later end must win.
        named = ((plain_number(cell.strip()), ends[cell]) for cell in sorted(ends, key=ends.__getitem__))
        self._database.executemany("REPLACE INTO ends VALUES (?, ?)", named)

    def of(self, part: Table) -> list[int]:
        cells, query = part[self._column], "SELECT coalesce(max(row), 0) FROM ends WHERE dialogue = ?"
        ends = {cell: self._database.execute(query, [plain_number(cell.strip())]).fetchone()[0] for cell in {*cells}}
        return [*map(ends.__getitem__, cells)]


class Stream:
    """A file is read through once beforehand: its faults then show before any work is done, and its dialogues' ends
    and all its columns are known. A pipe is taken as it comes, so it has no `count` and later `notices`.
    """

    def __init__(
        self, read: Callable[[], Iterator[Table]], piped: bool, text: Sequence[str], ends: _DialogueEnds | None
    ) -> None:
        self._ends, parts = ends, read()
        first = next(part for part in parts if part.rows)
        for column in text:
            first.position(column)
        self._columns, self._parts = _numbered(first.columns), chain([first], parts)
        self.name, self.described, self.notices = first.name, first.described, first.notices
        self.count: int | None = None
        if not piped:
            several = self._survey() > len(first.rows)
            self._parts = chain(read() if several else [first])

    def _survey(self) -> int:
        self.count = 0
        for part in self._parts:
            if self._ends:
                self._ends.note(part, self.count)
            self.count += len(part.rows)
            self._columns |= _numbered(part.columns)
            self.described, self.notices = part.described, part.notices
        return self.count

    def _with_all_columns(self) -> Iterator[Table]:
        columns, left_out = [name for name, _ in self._columns], dict[str, None]()
        for part in self._parts:
            if part.columns != columns:
                own = _numbered(part.columns)
                left_out |= {f'"{name}"': None for name, number in own if (name, number) not in self._columns}
                places = [*map(own.get, self._columns)]
                rows = [["" if place is None else row[place] for place in places] for row in part.rows]
                part = replace(part, columns=columns, rows=rows)
            notice = f"Columns that the first rows lack are left out: {', '.join([*left_out][:12])}. A file keeps them."
            self.notices = part.notices + [notice] * bool(left_out)
            yield part

    def batches(self, classes: int) -> Iterator[Table]:
        """The more `classes` a row gets probabilities for, the fewer rows a batch has."""
        most = max(1, min(_BATCH_ROWS, _BATCH_PROBABILITIES // classes))
        rows: list[list[str]] = []
        lines: list[int] = []
        before = reach = held = 0
        for part in self._with_all_columns():
            stops = np.arange(1, len(part.rows) + 1)
            if self._ends and part.rows:
                # A batch may end where no dialogue that has begun has rows left.
                reaches = np.maximum.accumulate([reach, *self._ends.of(part)])[1:]
                stops, reach = stops[reaches <= before + stops], reaches[-1]
            start = 0
            for stop in _evenly(stops, most):
                yield replace(part, rows=rows + part.rows[start:stop], lines=lines + part.lines[start:stop])
                rows, lines, held, start = [], [], 0, stop
            rows += part.rows[start:]
            lines += part.lines[start:]
            before += len(part.rows)
            if (held := held + sum(map(len, chain.from_iterable(part.rows[start:])))) > MAX_BYTES:
                raise AtcError(
                    f"{self.name}, line {lines[0]}: the dialogues from here on overlap for more than 1 GiB, which is "
                    "too much to hold. Sort the table by dialogue, so that each one's rows are adjacent."
                )
        if rows or before < (self.count or 0):
            raise AtcError(f"{self.name} changed while it was read.")


def _numbered(columns: Iterable[str]) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and its number among those of that name."""
    seen, places = Counter[str](), dict[tuple[str, int], int]()
    for name in columns:
        seen[name] += 1
        places[name, seen[name]] = len(places)
    return places


def _evenly(stops: np.ndarray, most: int) -> list[int]:
    """Those of the possible `stops`, the last included, that give batches of one size and of about `most` rows."""
    if not len(stops):
        return []
    wanted = np.linspace(0, stops[-1], 1 - (-stops[-1] // most))[1:]
    return sorted({*stops[np.searchsorted(stops, wanted)].tolist()})


@contextmanager
def streamed(
    path: Path, columns: Columns, *, member: str | None = None, sheet: str | None = None, encoding: str | None = None
) -> Iterator[Stream]:
    # With no name, SQLite uses a temporary file, and only once its cache is full.
    with opened(path, member, twice=bool(columns.dialogue)) as source, closing(sqlite3.connect("")) as database:
        read = partial(read_parts, source, columns.names, sheet=sheet, encoding=encoding, bare=columns.bare)
        try:
            ends = _DialogueEnds(database, columns.dialogue) if columns.dialogue else None
            yield Stream(read, source.size is None, columns.text, ends)
        except sqlite3.OperationalError as error:
            raise AtcError(f"Cannot keep a list of the dialogues in a temporary file: {error}.") from None

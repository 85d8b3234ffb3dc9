"""Find the header among a file's first rows, and make a table of the rows under it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from atc.data.column_names import is_named
from atc.data.table import Row, Table, normal
from atc.errors import AtcError

HEADER_SEARCH_ROWS = 30
_SAMPLE_ROWS = 2000
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")
_TOTAL = re.compile("((grand )?totals?|sum|合计|总计|合計|總計):?")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def named_header(rows: Sequence[Row], names: set[str]) -> tuple[tuple[int, int], int]:
    """How well the best of the first rows holds the expected `names`, and its position."""
    fits = []
    for _, cells in rows[:HEADER_SEARCH_ROWS]:
        found = len(names & {normal(cell[:200]) for cell in cells})
        fits.append((found, _filled(cells) if found else 0))
    return max(fits, default=(0, 0)), fits.index(max(fits)) if fits else 0


def _is_data(cells: list[str], rows: Sequence[Row], among: Iterable[int]) -> bool:
    """Whether a cell at one of these positions recurs in its column, as a label does, or is a number among numbers."""
    if cells == [*map(str, range(len(cells)))] or cells == ["", *map(str, range(len(cells) - 1))]:
        return False
    others = [other for _, other in rows if len(other) == len(cells) and other != cells]
    for index in among:
        cell, column = cells[index], [other[index].strip().casefold() for other in others]
        numbers = _NUMBER.fullmatch(cell) and sum(map(bool, map(_NUMBER.fullmatch, column))) > len(column) / 2
        if cell.strip() and (numbers or cell.strip().casefold() in column):
            return True
    return False


def _could_name(cell: str) -> bool:
    return len(cell) <= 60 and len(cell.split()) <= 4 and not re.search(r"[,;.!，；。！]\s*$|[，；。]", cell)


def guess_header(rows: Sequence[Row]) -> tuple[int, bool]:
    """Where the table starts, and whether it starts with a header."""
    # A sorted file has its first class first, and a shuffled one anywhere.
    sample = [*rows[:200], *rows[200 :: 1 + len(rows) // _SAMPLE_ROWS]]
    width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
    first = [
        (position, cells)
        for position, (_, cells) in enumerate(rows[:HEADER_SEARCH_ROWS])
        if _filled(cells) >= min(2, width) and len(cells) >= width - 1
    ]
    known = {position: sum(is_named(cell[:200]) for cell in cells if _could_name(cell)) for position, cells in first}
    if sure := [p for p, cells in first if known[p] >= 2 and all(map(_could_name, cells))]:
        return sure[0], True
    leading = []
    for position, cells in first:
        texts = [index for index, cell in enumerate(cells) if is_named(cell[:200], "text")]
        if texts and not _is_data(cells, sample, texts):
            return position, True
        if _is_data(cells, sample, range(len(cells))):
            break
        if known[position] or all(map(_could_name, cells)):
            # An empty line parts a title from its table.
            parted = position > 0 and rows[position][0] > rows[position - 1][0] + 1
            leading.append((known[position], _filled(cells), parted, -position))
    if leading:
        return -max(leading)[3], True
    return next((position for position, cells in first if len(cells) == width), 0), False


def _refuse_header(name: str, rows: Sequence[Row]) -> None:
    """A plain header would be read as a row, and says that the columns may stand in another order."""
    position, guessed = guess_header(rows)
    line, top = rows[position]
    body = [cells for _, cells in rows[position + 1 : position + 200] if len(cells) == len(top)]
    if not (guessed and body and all(map(_could_name, top))):
        return
    if all(is_named(cell) for cell in top if cell.strip()) or any(
        all(map(_NUMBER.fullmatch, column))
        or (is_named(cell, "text") and len("".join(column)) > 2 * len(cell) * len(column))
        for cell, column in zip(top, zip(*body, strict=True), strict=True)
        if cell.strip()
    ):
        raise AtcError(
            f"{name}, line {line}: this is a header ({', '.join(top[:12])}), but the columns are named by position, as "
            "in a training table without one. In this header, call each column what it was called in training: "
            "column1, column2 and so on."
        )


def _is_totals(last: list[str], others: Sequence[list[str]]) -> bool:
    """Whether a row says "Total" and adds up a column. A sum that its column also holds may be a label."""

    def number(cell: str) -> float:
        return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else 0

    words = [cell for cell in last if cell.strip() and not _NUMBER.fullmatch(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(normal(words[0])):
        return False
    columns = ((number(cell), [number(row[index]) for row in others]) for index, cell in enumerate(last))
    return any(total not in [0, *parts] and math.isclose(total, sum(parts)) for total, parts in columns)


def assemble(name: str, rows: list[Row], names: set[str], header: bool | None) -> Table:
    """Without a header, the columns are named `column1`, `column2` and so on."""
    if not any(_filled(cells) for _, cells in rows):
        raise AtcError(f"{name} is empty.")
    (found, _), position = named_header(rows, names)
    if header is None and (found or names):
        # Where the names are not found, taking the first row for the header shows the user what is there instead.
        header = bool(found) or not all(re.fullmatch(r"column\d+", one) for one in names)
        if not header:
            _refuse_header(name, rows)
    if not (found and header):
        position, guessed = guess_header(rows)
        header = guessed if header is None else header
    top, body = rows[position][1], rows[position + bool(header) :]
    columns = [cell.strip() for cell in top] if header else [f"column{n + 1}" for n in range(len(top))]
    # A column without a name stays only if it holds something.
    last = len(columns) - 1
    while last and not columns[last] and not any(cells[last].strip() for _, cells in body if len(cells) == len(top)):
        last -= 1
    del columns[last + 1 :]
    width = len(columns)
    needed = max((index + 1 for index in range(width) if normal(columns[index]) in names), default=0)
    table = Table(name, None, columns, [], [])
    if not header:
        table.notices.append(f"{name} has no header, so its columns are called {', '.join(columns)}.")
    for line, cells in body:
        # Files pasted together repeat their header.
        if header and width > 1 and cells == top:
            continue
        # With no expected column in the header, the missing column is the better message.
        if len(cells) != width and (needed or not names) and (len(cells) < needed or _filled(cells[width:])):
            raise AtcError(
                f"{name}, line {line}: this row has {len(cells)} cells, but the {'header' if header else 'first'} has "
                f"{width}. Put quotes around a cell that holds the separator or a line break, and remove any footer."
            )
        table.rows.append(cells if len(cells) == width else cells[:width] + [""] * (width - len(cells)))
        table.lines.append(line)
    if not table.rows:
        raise AtcError(f"{name} has no rows under its header.")
    if _is_totals(table.rows[-1], table.rows[:-1]):
        table.rows.pop()
        table.notices.append(f"{name}, line {table.lines.pop()}: this row of totals is left out.")
    return table

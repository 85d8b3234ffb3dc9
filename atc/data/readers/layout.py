"""Find the header among a file's first rows, and make a table of the rows under it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from atc.data.column_names import is_named
from atc.data.readers.pieces import Piece
from atc.data.table import Row, Table, normal, refuse_wide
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


def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else 0


def _says_total(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell.strip() and not _NUMBER.fullmatch(cell)]
    return len(words) == 1 and bool(_TOTAL.fullmatch(normal(words[0])))


def _sum(cells: Iterable[str]) -> float:
    return sum(map(float, " ".join(filter(_NUMBER.fullmatch, cells)).replace(",", ".").split()))


def _adds_up(last: list[str], others: Sequence[list[str]], earlier: Mapping[int, float]) -> bool:
    """`earlier` are the columns' sums over the parts before. A sum that its column also holds may be a label."""
    for index, total in enumerate(map(_number, last)):
        parts = [_number(row[index]) for row in others]
        if total not in [0, *parts] and math.isclose(total, earlier.get(index, 0) + sum(parts)):
            return True
    return False


def _find_header(name: str, rows: list[Row], names: set[str], header: bool | None) -> tuple[int, bool]:
    (found, _), position = named_header(rows, names)
    if header is None and (found or names):
        # Where the names are not found, taking the first row for the header shows the user what is there instead.
        header = bool(found) or not all(re.fullmatch(r"column\d+", one) for one in names)
        if not header:
            _refuse_header(name, rows)
    if not (found and header):
        position, guessed = guess_header(rows)
        header = guessed if header is None else header
    return position, bool(header)


def assemble(name: str, pieces: Iterator[Piece[Row]], names: set[str], header: bool | None) -> Iterator[Table]:
    """A table of each piece. Without a header, the columns are named `column1`, `column2` and so on."""
    first = next((piece for piece in pieces if any(_filled(cells) for _, cells in piece.items)), None)
    if first is None:
        raise AtcError(f"{name} is empty.")
    position, header = _find_header(name, first.items, names, header)
    top = first.items[position][1]
    columns = [cell.strip() for cell in top] if header else [f"column{n + 1}" for n in range(len(top))]
    notices = [f"{name} has no header, so its columns are called {', '.join(columns)}."] * (not header)
    needed = max((index + 1 for index, column in enumerate(columns) if normal(column) in names), default=0)
    width = max((index + 1 for index, column in enumerate(columns) if column), default=1)
    count, sums, held = 0, defaultdict[int, float](float), list[Row]()
    for body, _, last in chain([first._replace(items=first.items[position + header :])], pieces):
        body = held + body
        # A column without a name stays only if it holds something.
        if width < len(top):
            full = [cells for _, cells in body if len(cells) == len(top)]
            width = next((n for n in range(len(top), width, -1) if any(row[n - 1].strip() for row in full)), width)
        refuse_wide(name, len(body), width)
        # Only the file's very last row can be its totals.
        held = [body.pop()] if body and not last and _says_total(body[-1][1]) else []
        table, padded = Table(name, None, columns[:width], [], [], notices), False
        for line, cells in body:
            # Files pasted together repeat their header.
            if cells == top and header and width > 1:
                continue
            if len(cells) != width:
                # With no expected column in the header, the missing column is the better message.
                if (needed or not names) and (len(cells) < needed or _filled(cells[width:])):
                    raise AtcError(
                        f"{name}, line {line}: this row has {len(cells)} cells, but the "
                        f"{'header' if header else 'first'} has {width}. Put quotes around a cell that holds the "
                        "separator or a line break, and remove any footer."
                    )
                padded = padded or len(cells) < width
                cells = cells[:width] + [""] * (width - len(cells))
            table.rows.append(cells)
            table.lines.append(line)
        count += len(table.rows)
        if not last:
            for index, column in enumerate(zip(*table.rows, strict=True)):
                sums[index] += _sum(column)
        elif not count:
            raise AtcError(f"{name} has no rows under its header.")
        elif table.rows and _says_total(table.rows[-1]) and _adds_up(table.rows[-1], table.rows[:-1], sums):
            table.rows.pop()
            notices.append(f"{name}, line {table.lines.pop()}: this row of totals is left out.")
        yield replace(table, padded=padded).within_limits()

"""CSV with any usual separator."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from atc.data.readers.layout import HEADER_SEARCH_ROWS, named_header
from atc.data.readers.pieces import Piece, gathered, split_lines
from atc.data.table import MAX_BYTES, MAX_CELL, Row
from atc.errors import AtcError

# The last stands for none: a file of one column need not quote its commas.
_SEPARATORS = ",\t;|\x1f"
_SAMPLE_ROWS = 200
_BREAK = re.compile(r"\r\n?|\n")
Strays = dict[int, int]
"""The lines whose quotes break the rules, each with the line at which that showed."""


def _rows(lines: list[str], separator: str, strays: Strays, keep_empty: bool = False) -> Iterator[Row]:
    """A line whose quotes break the rules is split by itself, and noted in `strays`."""
    csv.field_size_limit(MAX_BYTES)
    line = failed = 0
    while line < len(lines):
        start = line
        # A quote that is open before the place of the last failure would fail there again, in quadratic time.
        rest = map(lines.__getitem__, range(start, start + 1 if start + 1 < failed else len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip() or (keep_empty and len(cells) == 1):
                    yield line + 1, cells
                line = start + reader.line_num
        except csv.Error:
            strays[line + 1] = start + reader.line_num
            failed = max(failed, strays[line + 1])
            yield line + 1, _loose(lines[line], separator)
            line += 1


def _loose(line: str, separator: str) -> list[str]:
    """Quotes wrap a cell only if they reach from one separator to another."""
    mark, line = re.escape(separator), line.rstrip("\r\n") + separator
    bare = rf'((?:"[^"]*")?[^{mark}]*)'
    # Past the last closing quote, each opening one would search the rest of the line in vain.
    closed = max((match.end() for match in re.finditer(rf'" *{mark}', line)), default=0)
    cells = re.findall(rf' *(?:"(.*?)" *|{bare}){mark}', line[:closed])
    return [bare or quoted.replace('""', '"') for quoted, bare in cells] + re.findall(f" *{bare}{mark}", line[closed:])


def _mended(lines: list[str], separator: str) -> list[str]:
    """Some programs put a backslash before a quote, and people a space after a cell."""
    spaced = re.compile(rf'" +(?=[{separator}\r\n]|$)')
    return [spaced.sub('"', line.replace('\\"', '""')) for line in lines]


def _bare(line: str, separator: str) -> list[str]:
    return [cell.lstrip(" ") for cell in line.rstrip("\r\n").split(separator)]


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    [(width, count)] = Counter(len(cells) for _, cells in rows).most_common(1) or [(1, 0)]
    return width, count / max(1, len(rows))


def _layout(lines: list[str], names: set[str]) -> tuple[str, int]:
    """The separator that best shows the expected `names` and gives rows of one width; and that width."""

    def fit(separator: str) -> tuple[tuple[int, int], float, bool, int]:
        rows = list(islice(_rows(lines[: 20 * _SAMPLE_ROWS], separator, {}), _SAMPLE_ROWS))
        named, position = named_header(rows, names)
        width, share = _usual_width(rows[position:])
        counts = width == len(rows[position][1]) if named[0] else width > 1 and share > 0.5
        return named, share * counts, separator == "\t" and width > 1, width

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    return separator, fits[separator][-1]


def delimited_rows(name: str, text: str, names: set[str]) -> list[Row]:
    return next(delimited_pieces(name, iter([Piece(split_lines(text), 0, True)]), names, [], whole=True)).items


def delimited_pieces(
    name: str, pieces: Iterator[Piece[str]], names: set[str], notices: list[str], whole: bool
) -> Iterator[Piece[Row]]:
    """The first lines decide the separator. `notices` is kept up to date."""
    first = next(pieces)
    reader = _Reader(name, *_layout(first.items, names))
    for lines, before, last in gathered(reader.cut_between_rows(chain([first], pieces)), whole):
        rows = reader.rows(lines, before)
        notices[:] = reader.notices
        yield Piece([(before + line, cells) for line, cells in rows] if before else rows, before, last)


@dataclass
class _Reader:
    """What one piece shows of how a file uses quotes holds for the pieces after it."""

    name: str
    separator: str
    width: int
    never_quotes: bool = False
    quotes: bool = False
    doubts: int = 0
    first_doubt: str = ""

    @property
    def notices(self) -> list[str]:
        notice = (
            f"{self.name}, {self.first_doubt} into one row, though each could be a row. "
            f"If they are rows, remove the opening quote. Such places: {self.doubts:,}."
        )
        return [notice] * bool(self.doubts)

    def cut_between_rows(self, pieces: Iterator[Piece[str]]) -> Iterator[Piece[str]]:
        """The lines of a row that a piece leaves open move to the next piece."""
        begun: list[str] = []
        for lines, before, last in pieces:
            lines, before = begun + lines, before - len(begun)
            cut = len(lines) if last else self._closed(lines)
            if sum(map(len, begun := lines[cut:])) > MAX_CELL:
                # After a bare quote come ordinary rows.
                if not 1 < self.width == _usual_width([(0, _bare(line, self.separator)) for line in begun])[0]:
                    cause = f"a quote opens a cell that is over the limit of {MAX_CELL:,} characters, or is not closed"
                    raise AtcError(f"{self.name}, line {before + cut + 1}: {cause}.")
                cut, begun = len(lines), []
            if cut or last:
                yield Piece(lines[:cut], before, last)

    def _closed(self, lines: list[str]) -> int:
        """How many lines stand before a quote that is still open at the end."""
        # No other line opens or closes a quote. One more at the end tells an open quote from a fault in the last line.
        places = [number for number, line in enumerate(lines) if '"' in line]
        marked = [*map(lines.__getitem__, places), "\n"]
        if min((strays := self._strays(marked)).values(), default=len(marked)) < len(marked):
            strays = self._strays(_mended(marked, self.separator))
        return next((places[line - 1] for line, shown in strays.items() if shown == len(marked)), len(lines))

    def _strays(self, lines: list[str]) -> Strays:
        strays: Strays = {}
        deque(_rows(lines, self.separator, strays), 0)
        return strays

    def rows(self, lines: list[str], before: int) -> list[Row]:
        """Numbered from 1 in `lines`, which stand after `before` others."""
        quoted, separator, width = '"' in "".join(lines), self.separator, self.width
        rows = self._parsed(lines, before, quoted)
        if not quoted or len(rows) == len(lines):
            return rows
        spans = pairwise([*rows, (len(lines) + 1, [])])
        breaks = {line: len(_BREAK.findall(",".join(row))) for (line, row), (to, _) in spans if to > line + 1}
        insides = {line: _rows_inside(lines, line, count, separator, width) for line, count in breaks.items() if count}
        single = [(line, cells) for line, cells in rows if line not in insides and len(cells) == width]
        wrapped = re.compile(rf'(^|[{separator}])"[^"]*"([{separator}\r\n]|$)')
        self.quotes = self.quotes or any(wrapped.search(lines[line - 1]) for line, _ in single)
        if not any(len(inside) > 1 for inside in insides.values()):
            return rows
        known = [{*map(str.strip, column)} - {""} for column in zip(*(cells for _, cells in single), strict=True)]
        parted: list[Row] = []
        for line, cells in rows:
            inside = insides.get(line, [])
            # Two lines fit by chance too easily in a file that does quote its cells.
            if len(inside) > (2 if self.quotes else 1) and _fit_columns(inside, known):
                parted += inside
                continue
            parted.append((line, cells))
            if len(inside) > 2 and not self.quotes:
                self.first_doubt = self.first_doubt or f"line {before + line}: quotes join {breaks[line] + 1} lines"
                self.doubts += 1
        return parted

    def _parsed(self, lines: list[str], before: int, quoted: bool) -> list[Row]:
        separator, width = self.separator, self.width
        strays: Strays = {}
        # In a single column, `""` is an empty text rather than an empty row.
        rows = list(_rows(lines, separator, strays, keep_empty=width == 1))
        if not (strays or (quoted and (separator == "\t" or self.never_quotes))):
            return rows
        # A file that never quotes may hold a pair of bare quotes, which would merge the rows between them.
        bare = [(n, _bare(line, separator)) for n, line in enumerate(lines, 1) if line.replace(separator, "").strip()]
        body = 0 if before else next((n for n, (_, cells) in enumerate(bare) if len(cells) == width), len(bare))
        even = body < min(len(bare), HEADER_SEARCH_ROWS) and all(len(cells) == width for _, cells in bare[body:])
        if even and (strays or len(bare) > len(rows) or self.never_quotes) and not _is_quoted(bare[body:]):
            self.never_quotes = True
            return bare
        if not strays:
            return rows
        remaining: Strays = {}
        if (again := list(_rows(_mended(lines, separator), separator, remaining, width == 1))) and not remaining:
            return again
        widths = {line: len(cells) for line, cells in rows}
        if broken := [line for line in strays if widths[line] != width and line >= rows[min(body, len(rows) - 1)][0]]:
            cause = 'a quoted cell is not closed properly. Inside quotes, write a quote twice ("").'
            raise AtcError(f"{self.name}, line {before + broken[0]}: {cause}")
        return rows


def _rows_inside(lines: list[str], first: int, breaks: int, separator: str, width: int) -> list[Row]:
    """The lines of a row with line breaks, if each is as wide as a row: a pair of bare quotes may have merged them."""
    inside = []
    for line in range(first, min(first + breaks, len(lines)) + 1):
        if lines[line - 1].replace(separator, "").strip():
            if len(cells := _loose(lines[line - 1], separator)) != width:
                return []
            inside.append((line, cells))
    return inside


def _fit_columns(inside: list[Row], known: list[set[str]]) -> bool:
    """Whether some column of these lines holds the labels of other rows, or counts on as ids do."""
    for column, values in zip(zip(*(cells for _, cells in inside), strict=True), known, strict=False):
        cells = [cell.strip() for cell in column]
        steps = (a.isdecimal() and len(a) < 20 and str(int(a) + 1) == b for a, b in pairwise(cells))
        if sum(cell in values for cell in cells) > 2 / 3 * len(cells) or all(steps):
            return True
    return False


def _is_quoted(bare: list[Row]) -> bool:
    """Whether some column has quotes around nearly every cell."""
    columns = zip(*(cells for _, cells in bare), strict=True)
    wrapped = (sum(bool(re.fullmatch(r'".*" *', cell)) for cell in column) for column in columns)
    return max(wrapped) > max(1, 0.9 * (len(bare) - 1))

"""CSV with any usual separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from atc.data.readers.layout import HEADER_SEARCH_ROWS, named_header
from atc.data.table import MAX_BYTES, Row
from atc.errors import AtcError

# The last stands for none: a file of one column need not quote its commas.
_SEPARATORS = ",\t;|\x1f"
_SAMPLE_ROWS = 200


def _rows(lines: list[str], separator: str, strays: list[int], keep_empty: bool = False) -> Iterator[Row]:
    """A line whose quotes break the rules is split by itself, and noted in `strays`."""
    csv.field_size_limit(MAX_BYTES)
    line = 0
    while line < len(lines):
        start = line
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip() or (keep_empty and len(cells) == 1):
                    yield line + 1, cells
                line = start + reader.line_num
        except csv.Error:
            strays.append(line + 1)
            yield line + 1, _loose(lines[line], separator)
            line += 1


def _loose(line: str, separator: str) -> list[str]:
    """Quotes wrap a cell only if they reach from one separator to another."""
    mark = re.escape(separator)
    cells = re.findall(rf' *(?:"(.*?)" *|((?:"[^"]*")?[^{mark}]*)){mark}', line.rstrip("\r\n") + separator)
    return [bare or quoted.replace('""', '"') for quoted, bare in cells]


def _bare(line: str, separator: str) -> list[str]:
    return [cell.lstrip(" ") for cell in line.rstrip("\r\n").split(separator)]


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    [(width, count)] = Counter(len(cells) for _, cells in rows).most_common(1) or [(1, 0)]
    return width, count / max(1, len(rows))


def _layout(lines: list[str], names: set[str]) -> tuple[str, int]:
    """The separator that best shows the expected `names` and gives rows of one width; and that width."""

    def fit(separator: str) -> tuple[tuple[int, int], float, bool, int]:
        rows = list(islice(_rows(lines[: 20 * _SAMPLE_ROWS], separator, []), _SAMPLE_ROWS))
        named, position = named_header(rows, names)
        width, share = _usual_width(rows[position:])
        counts = width == len(rows[position][1]) if named[0] else width > 1 and share > 0.5
        return named, share * counts, separator == "\t" and width > 1, width

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    return separator, fits[separator][-1]


def delimited_rows(name: str, text: str, names: set[str], notices: list[str] | None = None) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    separator, width = _layout(lines, names)
    rows = _parsed(name, text, lines, separator, width)
    if '"' not in text or len(rows) == len(lines):
        return rows
    breaks = {line: len(re.findall(r"\r\n?|\n", ",".join(cells))) for line, cells in rows}
    single = [(line, cells) for line, cells in rows if not breaks[line] and len(cells) == width]
    known = [{cell.strip() for cell in column} - {""} for column in zip(*(cells for _, cells in single), strict=True)]
    wrapped = re.compile(rf'(^|[{separator}])"[^"]*"([{separator}\r\n]|$)')
    quotes = any(wrapped.search(lines[line - 1]) for line, _ in single)
    parted: list[Row] = []
    doubts = []
    for line, cells in rows:
        inside = _rows_inside(lines, line, breaks[line], separator, width)
        # Two lines fit by chance too easily in a file that does quote its cells.
        if len(inside) > (2 if quotes else 1) and _fit_columns(inside, known):
            parted += inside
        else:
            parted.append((line, cells))
            doubts += [line] * (len(inside) > 2 and not quotes)
    if doubts and notices is not None:
        notices.append(
            f"{name}, line {doubts[0]}: quotes join {breaks[doubts[0]] + 1} lines into one row, though each could be "
            f"a row. If they are rows, remove the opening quote. Such places: {len(doubts):,}."
        )
    return parted


def _rows_inside(lines: list[str], first: int, breaks: int, separator: str, width: int) -> list[Row]:
    """The lines of a row with line breaks, if each is as wide as a row: a pair of bare quotes may have merged them."""
    inside = []
    for line in range(first, min(first + breaks, len(lines)) + 1) if breaks else ():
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


def _parsed(name: str, text: str, lines: list[str], separator: str, width: int) -> list[Row]:
    strays: list[int] = []
    # In a single column, `""` is an empty text rather than an empty row.
    rows = list(_rows(lines, separator, strays, keep_empty=width == 1))
    if not strays and (separator != "\t" or '"' not in text):
        return rows
    # A file that never quotes may hold a pair of bare quotes, which would merge the rows between them.
    bare = [(n, _bare(line, separator)) for n, line in enumerate(lines, 1) if line.replace(separator, "").strip()]
    body = next((position for position, (_, cells) in enumerate(bare) if len(cells) == width), len(bare))
    whole = body < min(len(bare), HEADER_SEARCH_ROWS) and all(len(cells) == width for _, cells in bare[body:])
    if whole and (strays or len(bare) > len(rows)) and not _is_quoted(bare[body:]):
        return bare
    if not strays:
        return rows
    # Some programs put a backslash before a quote, and people a space after a cell.
    mended = [re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', line.replace('\\"', '""')) for line in lines]
    remaining: list[int] = []
    if (again := list(_rows(mended, separator, remaining, keep_empty=width == 1))) and not remaining:
        return again
    widths = {line: len(cells) for line, cells in rows}
    if broken := [line for line in strays if widths[line] != width and line >= rows[min(body, len(rows) - 1)][0]]:
        raise AtcError(
            f'{name}, line {broken[0]}: a quoted cell is not closed properly. Inside quotes, write a quote twice ("").'
        )
    return rows


def _is_quoted(bare: list[Row]) -> bool:
    """Whether some column has quotes around nearly every cell."""
    columns = zip(*(cells for _, cells in bare), strict=True)
    wrapped = (sum(bool(re.fullmatch(r'".*" *', cell)) for cell in column) for column in columns)
    return max(wrapped) > max(1, 0.9 * (len(bare) - 1))

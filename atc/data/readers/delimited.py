"""CSV with any usual separator."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from atc.data.readers.layout import HEADER_SEARCH_ROWS, named_header
from atc.data.table import MAX_BYTES, Row
from atc.errors import AtcError

_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 200


def _rows(lines: list[str], separator: str, strays: list[int]) -> Iterator[Row]:
    """A line whose quotes break the rules is split as it stands, and noted in `strays`."""
    csv.field_size_limit(MAX_BYTES)
    line = 0
    while line < len(lines):
        start = line
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield line + 1, cells
                line = start + reader.line_num
        except csv.Error:
            strays.append(line + 1)
            yield line + 1, _bare(lines[line], separator)
            line += 1


def _bare(line: str, separator: str) -> list[str]:
    return [cell.lstrip(" ") for cell in line.rstrip("\r\n").split(separator)]


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    [(width, count)] = Counter(len(cells) for _, cells in rows).most_common(1) or [(1, 0)]
    return width, count / max(1, len(rows))


def delimited_rows(name: str, text: str, names: set[str]) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()

    def fit(separator: str) -> tuple[object, ...]:
        rows = list(islice(_rows(lines[: 20 * _SAMPLE_ROWS], separator, []), _SAMPLE_ROWS))
        width, share = _usual_width(rows)
        return named_header(rows, names)[0], share * (width > 1 and share > 0.5), separator == "\t" and width > 1, width

    separator = max(_SEPARATORS, key=fit)
    strays: list[int] = []
    rows = list(_rows(lines, separator, strays))
    if not strays and separator != "\t":
        return rows
    # A file that never quotes may hold a pair of bare quotes, which would merge the rows between them.
    width = _usual_width(rows)[0]
    bare = [(n, _bare(line, separator)) for n, line in enumerate(lines, 1) if line.replace(separator, "").strip()]
    body = next((position for position, (_, cells) in enumerate(bare) if len(cells) == width), len(bare))
    whole = body < HEADER_SEARCH_ROWS and all(len(cells) == width for _, cells in bare[body:])
    if whole and (strays or len(bare) > len(rows)):
        return bare
    widths = {line: len(cells) for line, cells in rows}
    if broken := [line for line in strays if widths[line] != width and line >= rows[min(body, len(rows) - 1)][0]]:
        raise AtcError(
            f'{name}, line {broken[0]}: a quoted cell is not closed properly. Inside quotes, write a quote twice ("").'
        )
    return rows

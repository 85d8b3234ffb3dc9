"""Read a table as people save it, with every cell as text."""

import csv
import io
import itertools
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import chardet

from atc.errors import AtcError, suggest

MAX_BYTES = 1 << 30
HEADER_SEARCH_ROWS = 30
_SEPARATORS = ",\t;|"
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}

Row = tuple[int, list[str]]


def _normal(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


@dataclass(frozen=True)
class Table:
    """`lines` holds each row's line in the file, for messages."""

    name: str
    encoding: str | None
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]

    @property
    def described(self) -> str:
        return f"{self.name} (read as {self.encoding})" if self.encoding else self.name

    def _matches(self, column: str) -> list[int]:
        exact = [index for index, name in enumerate(self.columns) if name == column]
        return exact or [index for index, name in enumerate(self.columns) if _normal(name) == _normal(column)]

    def __contains__(self, column: str) -> bool:
        return bool(self._matches(column))

    def __getitem__(self, column: str) -> list[str]:
        matches = self._matches(column)
        if not matches:
            raise MissingColumn(column, self)
        if len(matches) > 1:
            raise AtcError(f'{self.name} has {len(matches)} columns named "{column}". Rename all but one.')
        return [row[matches[0]] for row in self.rows]

    def select(self, rows: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def error(self, row: int, cause: str) -> AtcError:
        return AtcError(f"{self.name}, line {self.lines[row]}: {cause}")


class MissingColumn(AtcError):
    def __init__(self, column: str, table: Table) -> None:
        self.column = column
        self.table_name = table.name
        self.choices = suggest(column, table.columns, "Columns")
        super().__init__(f'{table.name} has no column "{column}".\n{self.choices}')


def read_table(
    path: Path,
    expected: Sequence[str],
    *,
    member: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read CSV, TSV, JSON Lines or a workbook, zipped or not.

    The `expected` column names tell the header from a title above it, and the separator from punctuation.
    """
    name, content = _content(path, member)
    suffix = PurePosixPath(name).suffix.lower()
    names = {_normal(column) for column in expected}
    if suffix in _WORKBOOKS:
        return _assemble(name, None, _workbook_rows(name, content, sheet, names), names)
    text, encoding = _decode(name, content, encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _assemble(name, encoding, _json_rows(name, text, names), names)
    return _assemble(name, encoding, _delimited_rows(name, text, names), names)


def _refuse_large(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise AtcError(f"{name} has {size / 2**30:.1f} GiB; a table may have 1 GiB. Split or sample it.")


def _content(path: Path, member: str | None) -> tuple[str, bytes]:
    if not path.is_file():
        nearby = sorted(other.name for other in path.parent.glob("*.*"))
        raise AtcError(f"There is no file {path}.\n{suggest(path.name, nearby, 'Files there')}")
    if path.suffix.lower() != ".zip" and member is None:
        _refuse_large(path.name, path.stat().st_size)
        return path.name, path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
            found = [name for name in members if member in (None, name, PurePosixPath(name).name)]
            if len(found) != 1:
                choices = suggest(member or "", members, "Members")
                raise AtcError(f"Name one table inside {path.name} with `member`.\n{choices}")
            _refuse_large(found[0], archive.getinfo(found[0]).file_size)
            return PurePosixPath(found[0]).name, archive.read(found[0])
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise AtcError(f"{path.name} cannot be unzipped: {error}") from None


def _decode(name: str, content: bytes, encoding: str | None) -> tuple[str, str]:
    if not content.strip():
        raise AtcError(f"{name} is empty.")
    remedy = "Save it as UTF-8, or name its `encoding`."
    encoding = encoding or chardet.detect(content, prefer_superset=True, max_bytes=len(content))["encoding"]
    if encoding is None:
        raise AtcError(f"{name} does not look like text. {remedy}")
    try:
        return content.decode(encoding).removeprefix("\ufeff"), "ascii" if content.isascii() else encoding
    except LookupError:
        raise AtcError(f'"{encoding}" is not an encoding. Try utf-8, gb18030 or cp1252.') from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise AtcError(f"{name}, line {line}: this is not valid {encoding}. {remedy}") from None


def _header(rows: Iterable[Row], names: set[str]) -> tuple[tuple[int, int], int]:
    """How well the best of the first rows serves as a header, and its position."""
    fits: list[tuple[int, int]] = []
    for _, cells in itertools.islice(rows, HEADER_SEARCH_ROWS):
        found = len(names & {_normal(cell) for cell in cells})
        fits.append((found, sum(bool(cell.strip()) for cell in cells) if found or not fits else 0))
    return max(fits, default=(0, 0)), fits.index(max(fits)) if fits else 0


def _split(text: str, separator: str, *, strict: bool, quoted: bool = True) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        strict=strict,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _delimited_rows(name: str, text: str, names: set[str]) -> list[Row]:
    start = text[:200_000]
    separator = max(_SEPARATORS, key=lambda mark: _header(_split(start, mark, strict=False), names)[0])
    bare: list[Row] = []
    if separator == "\t":
        # Tab-separated files often leave quotes bare. If every line is then a whole row, none may be merged.
        lines = list(_split(text, separator, strict=True, quoted=False))
        if len({len(cells) for _, cells in lines[_header(lines, names)[1] :]}) == 1:
            bare = lines
    try:
        rows = list(_split(text, separator, strict=True))
    except csv.Error as error:
        if bare:
            return bare
        raise AtcError(
            f"{name}, line {error.args[0]}: a quoted cell is not closed properly. "
            'Inside quotes, write a quote twice ("").'
        ) from None
    return bare if len(bare) > len(rows) else rows


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # JSON can spell half an emoji, which UTF-8 cannot.
    return "" if value is None else str(value).encode(errors="replace").decode()


def _workbook_rows(name: str, content: bytes, sheet: str | None, names: set[str]) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [title for title in book.sheet_names if not sheet or _normal(title) == _normal(sheet)]
        cells = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }
    except CalamineError as error:
        raise AtcError(f"{name} cannot be read as a workbook: {error}") from None
    sheets = {
        title: [(line, [*map(_cell, row)]) for line, row in enumerate(rows, 1) if "".join(map(_cell, row)).strip()]
        for title, rows in cells.items()
    }
    found = {title: _header(rows, names)[0][0] for title, rows in sheets.items() if rows}
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) != 1:
        raise AtcError(f"Name one sheet of {name} with `sheet`.\n{suggest(sheet or '', book.sheet_names, 'Sheets')}")
    return sheets[best[0]]


def _json_rows(name: str, text: str, names: set[str]) -> list[Row]:
    records = {}
    for line, source in enumerate(text.split("\n"), 1):
        if source.strip():
            try:
                records[line] = dict(json.loads(source).items())
            except (ValueError, AttributeError):
                raise AtcError(f"{name}, line {line}: JSON Lines needs one whole object a line.") from None
            for column, value in records[line].items():
                if isinstance(value, list | dict) and _normal(column) in names:
                    raise AtcError(f'{name}, line {line}: "{column}" holds several values; give each its own column.')
    columns = list(dict.fromkeys(column for record in records.values() for column in record))
    rows = [(line, [_cell(record.get(column)) for column in columns]) for line, record in records.items()]
    return [(0, columns), *rows]


def _assemble(name: str, encoding: str | None, rows: list[Row], names: set[str]) -> Table:
    (found, _), position = _header(rows, names)
    if len(rows) <= position + 1:
        raise AtcError(f"{name} has no rows under its header.")
    columns = [cell.strip() for cell in rows[position][1]]
    while not columns[-1]:
        columns.pop()
    width = len(columns)
    needed = max((index + 1 for index in range(width) if _normal(columns[index]) in names), default=0)
    table = Table(name, encoding, columns, [], [])
    for line, cells in rows[position + 1 :]:
        # Files pasted together repeat their header.
        if width > 1 and cells == rows[position][1]:
            continue
        # With no expected column in the header, the missing column is the better message.
        if found and (len(cells) < needed or any(cell.strip() for cell in cells[width:])):
            raise AtcError(
                f"{name}, line {line}: this row has {len(cells)} cells, but the header has {width}. "
                "Put quotes around a cell that holds the separator or a line break, and remove any footer."
            )
        table.rows.append(cells[:width] + [""] * (width - len(cells)))
        table.lines.append(line)
    return table

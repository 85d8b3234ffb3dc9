"""Tell a file's format, and hand it to the reader of that format."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from atc.data.readers.decoding import TextFile, guess_ahead
from atc.data.readers.delimited import delimited_pieces, delimited_rows
from atc.data.readers.folders import folder_parts
from atc.data.readers.json_rows import json_parts
from atc.data.readers.layout import assemble, named_header
from atc.data.readers.lines import fasttext_parts, is_fasttext, line_parts
from atc.data.readers.opening import JSON, PARQUET_MARK, TABLES, WORKBOOK_MARKS, WORKBOOKS, Source, opened, unpacking
from atc.data.readers.pieces import Piece, byte_pieces, gathered, line_pieces
from atc.data.readers.typed import parquet_parts
from atc.data.readers.workbooks import workbook_rows
from atc.data.sources import sha256
from atc.data.table import Table, normal
from atc.errors import AtcError


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    *,
    member: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    bare: str | None = None,
) -> Table:
    """The `expected` column names tell the header from a title above it, and the separator from punctuation.

    With `bare`, a text file that has none of them is that one column, a row a line.
    """
    with opened(path, member, whole=True) as source:
        [table] = read_parts(source, expected, sheet=sheet, encoding=encoding, header=header, bare=bare, whole=True)
    return replace(table, checksum=sha256(path) if path.is_file() else "")


def read_parts(
    source: Source,
    expected: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    bare: str | None = None,
    whole: bool = False,
) -> Iterator[Table]:
    """The table from its start, about a megabyte at a time, or as one part if `whole`.

    A part has the notices of those before it too. It may have no rows, and columns that they lack.
    """
    name, file, names = source.name, source.content, {normal(column) for column in expected}
    rows = 0
    with unpacking(source.archive):
        if not isinstance(file, io.BufferedReader):
            parts = folder_parts(name, file, encoding, whole)
        else:
            if source.size is not None:
                file.seek(0)
            suffix, start = _suffix(name), file.peek()[:100]
            # People rename a workbook to .csv, and programs export plain text as .xls.
            named = suffix in WORKBOOKS and (suffix != ".xls" or b"<" in start[:8])
            if start.startswith(WORKBOOK_MARKS) or (start.strip() and named):
                cells = workbook_rows(name, file, source.size or 0, sheet, names)
                parts = assemble(name, iter([Piece(cells, 0, True)]), names, header)
            elif start.strip() and (suffix in (".parquet", ".pq") or _is_parquet(file)):
                parts = parquet_parts(name, file, whole)
            else:
                parts = _text_parts(source, file, names, encoding, header, bare, whole)
        for part in parts:
            rows += len(part.rows)
            yield part
    if not rows:
        raise AtcError(f"{name} has no rows.")


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _is_parquet(file: io.BufferedReader) -> bool:
    if not file.peek().startswith(PARQUET_MARK):
        return False
    file.seek(-len(PARQUET_MARK), io.SEEK_END)
    end = file.read()
    file.seek(0)
    return end == PARQUET_MARK


def _text_parts(
    source: Source,
    file: io.BufferedReader,
    names: set[str],
    encoding: str | None,
    header: bool | None,
    bare: str | None,
    whole: bool,
) -> Iterator[Table]:
    name, suffix, guessed = source.name, _suffix(source.name), None
    if not encoding and source.size is not None:
        guessed = guess_ahead(byte_pieces(name, file, whole=whole))
        file.seek(0)
    text = TextFile(name, encoding, guessed)
    texts = text.read(byte_pieces(name, file, whole=whole))
    start, last = next(texts)
    if last and not start.strip():
        raise AtcError(f"{name} is empty.")
    texts, notices = chain([(start, last)], texts), list[str]()
    if suffix in JSON or (suffix not in TABLES and re.match(r'\s*(\[\s*)?\{\s*"', start)):
        parts = json_parts(name, texts, source.size or 0, whole)
    elif suffix not in (".csv", ".tsv") and is_fasttext(start):
        parts = fasttext_parts(name, gathered(line_pieces(name, texts), whole))
    elif bare and suffix not in TABLES and not _has_columns(name, start, names):
        parts = line_parts(name, gathered(line_pieces(name, texts), whole), bare)
        notices += [f'{name} has no column "{bare}", so each line is read as a text.'] * (suffix != ".txt")
    else:
        parts = assemble(name, delimited_pieces(name, line_pieces(name, texts), names, notices, whole), names, header)
    for part in parts:
        yield replace(part, encoding=text.encoding, notices=[*text.notices, *notices, *part.notices])


def _has_columns(name: str, text: str, names: set[str]) -> bool:
    """A later line that names a column is a text like the others, unless rows of several cells stand under it."""
    start = text[:20_000].replace('"', "")
    if "\t" in start.partition("\n")[0]:
        return True
    rows = [row for row in delimited_rows(name, start, names) if "".join(row[1]).strip()]
    (found, _), position = named_header(rows, names)
    widths = [len(cells) for _, cells in rows[position:]]
    return found > 0 and (position == 0 or sum(width >= widths[0] > 1 for width in widths[1:]) >= len(widths) / 2)

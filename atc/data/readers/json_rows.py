"""JSON Lines; or one document with a list of rows, or with columns as pandas writes them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from atc.data.readers.lines import filled_lines
from atc.data.readers.pieces import Piece, Texts, gathered, line_pieces
from atc.data.readers.typed import column_table, keyed_table, record_table
from atc.data.table import MAX_CELL, Table, refuse_large
from atc.errors import AtcError

_DECODER = json.JSONDecoder(strict=False)
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


def json_parts(name: str, texts: Texts, size: int, whole: bool) -> Iterator[Table]:
    """Lines and a list are read as they come. An object has to be held, since its last key may matter."""
    start, last = next(texts)
    # Only the end of a first object tells JSON Lines from a document.
    while not last and start.lstrip().startswith("{") and len(start) <= MAX_CELL and not _is_lines(start):
        more, last = next(texts)
        start += more
    texts = chain([(start, last)], texts)
    if _is_lines(start):
        for lines in filled_lines(gathered(line_pieces(name, texts), whole)):
            yield record_table(name, [_line(name, *one) for one in lines.items()], list(lines))
    elif start.lstrip().startswith("["):
        for items, before, _ in gathered(_list_items(name, texts), whole):
            if items:
                yield record_table(name, items, first=before + 1)
    else:
        held, length = [], 0
        for text, _ in texts:
            refuse_large(name, max(size, length := length + len(text)))
            held.append(text)
        yield _document_table(name, _document(name, "".join(held)))


def _is_lines(start: str) -> bool:
    """Whether more follows a first value."""
    with suppress(ValueError, RecursionError):
        return _DECODER.raw_decode(start := start.strip())[1] < len(start)
    return False


def _line(name: str, number: int, line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        raise AtcError(f"{name}, line {number}: JSON Lines needs one whole object a line.") from None


def _document(name: str, text: str, before: int = 0) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise AtcError(f"{name}, line {before + error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise AtcError(f"{name} cannot be read as JSON: {error}") from None


def _list_items(name: str, texts: Texts) -> Iterator[Piece[Any]]:
    """An item is taken once a comma follows it. What is left always starts with the list's bracket."""
    left, count, lines = "", 0, 0
    for text, last in texts:
        left += text
        if last:
            yield Piece(_document(name, left, lines), count, True)
            return
        items, position = [], len(left) - len(left.partition("[")[2].lstrip())
        with suppress(ValueError, RecursionError):
            while comma := _COMMA.match(left, (found := _DECODER.raw_decode(left, position))[1]):
                items.append(found[0])
                position = comma.end()
        yield Piece(items, count, False)
        left, count, lines = "[" + left[position:], count + len(items), lines + left.count("\n", 0, position)
        if len(left) > MAX_CELL:
            cause = f"is not valid JSON, or is over the limit of {MAX_CELL:,} characters"
            raise AtcError(f"{name}, line {lines + 1}: item {count + 1:,} {cause}.")


def _document_table(name: str, document: Any) -> Table:
    if not isinstance(document, dict):
        return record_table(name, [document])
    if isinstance(columns := document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        named = [dict(zip(map(str, columns), row, strict=False)) if isinstance(row, list) else row for row in rows]
        return record_table(name, named)
    values = list(document.values())
    tables = [
        key for key, value in document.items() if value and isinstance(value, list) and isinstance(value[0], dict)
    ]
    if len(tables) > 1:
        raise AtcError(f"{name} holds several tables: {', '.join(tables)}. Save each as a file of its own.")
    if tables:
        return record_table(name, document[tables[0]])
    if values and all(isinstance(value, dict) for value in values):
        return keyed_table(name, document)
    is_columns = values and all(isinstance(value, list) for value in values)
    return column_table(name, document) if is_columns else record_table(name, [document])

"""One text a line, bare or with fastText's `__label__` marks."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace

from atc.data.readers.typed import column_table
from atc.data.table import Table

_LABEL = re.compile(r"(?:^|(?<=\s))__label__([^\s,]+)(?: ?,)?")


def _lines(text: str) -> dict[int, str]:
    return {number: line.strip() for number, line in enumerate(io.StringIO(text, newline=""), 1) if line.strip()}


def is_fasttext(text: str) -> bool:
    marked = [bool(_LABEL.search(line)) for line in _lines(text[:100_000]).values()]
    return any(marked[:1]) and sum(marked) > len(marked) / 2


def fasttext_table(name: str, text: str) -> Table:
    lines = _lines(text)
    labels = [_LABEL.findall(line) for line in lines.values()]
    several = any(len(found) > 1 for found in labels)
    columns: dict[str, Sequence[object]] = {
        "text": [_LABEL.sub("", line).strip() for line in lines.values()],
        "label": [(found if several else found[0]) if found else None for found in labels],
    }
    return replace(column_table(name, columns, list(lines)), strings=frozenset())


def line_table(name: str, text: str, column: str) -> Table:
    lines = _lines(text)
    return column_table(name, {column: list(lines.values())}, list(lines))

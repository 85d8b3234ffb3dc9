"""One text a line, bare or with fastText's `__label__` marks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from atc.data.readers.pieces import Piece, split_lines
from atc.data.readers.typed import column_table
from atc.data.table import Table

_LABEL = re.compile(r"(?:^|(?<=\s))__label__([^\s,]+)(?: ?,)?")


def filled_lines(pieces: Iterator[Piece[str]]) -> Iterator[dict[int, str]]:
    """Of each piece that has any, the lines that are not blank, by their numbers."""
    for lines, before, _ in pieces:
        if filled := {number: line for number, line in enumerate(map(str.strip, lines), before + 1) if line}:
            yield filled


def is_fasttext(text: str) -> bool:
    marked = [bool(_LABEL.search(line)) for line in split_lines(text[:100_000]) if line.strip()]
    return any(marked[:1]) and sum(marked) > len(marked) / 2


def fasttext_parts(name: str, pieces: Iterator[Piece[str]]) -> Iterator[Table]:
    several = False
    for lines in filled_lines(pieces):
        labels = [_LABEL.findall(line) for line in lines.values()]
        several = several or any(len(found) > 1 for found in labels)
        columns: dict[str, Sequence[object]] = {
            "text": [_LABEL.sub("", line).strip() for line in lines.values()],
            "label": [(found if several else found[0]) if found else None for found in labels],
        }
        yield replace(column_table(name, columns, list(lines)), strings=frozenset())


def line_parts(name: str, pieces: Iterator[Piece[str]], column: str) -> Iterator[Table]:
    return (column_table(name, {column: list(lines.values())}, list(lines)) for lines in filled_lines(pieces))

"""A file passes through the readers in pieces, so that its size does not matter. A whole table is one piece."""

import io
from collections.abc import Iterator
from typing import IO, Generic, NamedTuple, TypeVar

from atc.data.table import MAX_CELL, refuse_large
from atc.errors import AtcError

PIECE_BYTES = 1 << 20
_Item = TypeVar("_Item")
Texts = Iterator[tuple[str, bool]]
"""Stretches of a file's text, each with whether it is the last."""


class Piece(NamedTuple, Generic[_Item]):
    """`before` counts the lines or items in front of it."""

    items: list[_Item]
    before: int
    last: bool


def byte_pieces(name: str, file: IO[bytes], *, whole: bool) -> Iterator[tuple[bytes, bool]]:
    """A short rest joins the piece before it, since the readers judge a piece by what else is in it."""
    piece, size = file.read(PIECE_BYTES), 0
    while len(following := file.read(PIECE_BYTES)) == PIECE_BYTES:
        size += PIECE_BYTES
        refuse_large(name, size * whole)
        # In no encoding of single bytes and pairs are these the second half of a character.
        cut = 1 + max(map(piece.rfind, b"\n\r, ")) or len(piece)
        yield piece[:cut], False
        piece = piece[cut:] + following
    yield piece + following, True


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, at line feeds and carriage returns only."""
    return io.StringIO(text, newline="").readlines()


def line_pieces(name: str, texts: Texts) -> Iterator[Piece[str]]:
    begun, before = "", 0
    for text, last in texts:
        lines = split_lines(begun + text)
        if max(map(len, lines), default=0) > MAX_CELL:
            line = before + 1 + next(n for n, line in enumerate(lines) if len(line) > MAX_CELL)
            raise AtcError(f"{name}, line {line}: this line is over the limit of {MAX_CELL:,} characters.")
        # A carriage return may be the first half of a line's end.
        begun = lines.pop() if lines and not last and not lines[-1].endswith("\n") else ""
        if lines or last:
            yield Piece(lines, before, last)
        before += len(lines)


def gathered(pieces: Iterator[Piece[_Item]], whole: bool) -> Iterator[Piece[_Item]]:
    """With `whole`, all of them as one."""
    return iter([Piece([item for piece in pieces for item in piece.items], 0, True)]) if whole else pieces

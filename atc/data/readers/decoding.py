"""Bytes to text."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import chardet

from atc.data.readers.pieces import Texts
from atc.errors import AtcError

# Damage to more than these shares of the non-ASCII characters, and of all, means a wrong encoding.
_MOST_DAMAGE, _MOST_OF_ALL = 0.05, 0.002
_FEW = 20
_LEAST_CONFIDENCE = 0.01
# Once this many bytes of lines that are not ASCII have been seen, the guess stands.
_AMPLE_BYTES = 20_000
# With fewer characters outside ASCII, the other lines' language is the better clue.
_TELLING_CHARACTERS = 50
_ENDS = ("-le", "-be")
_REMEDY = "Name its encoding, such as utf-8 or gb18030, with --encoding or with `encoding` in a recipe."


class Decoded(NamedTuple):
    text: str
    encoding: str
    damaged: int


def _foreign(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _foreign_lines(content: bytes) -> bytes:
    """Those that tell encodings apart. Zero bytes mean UTF-16, whose lines cannot be taken out like this."""
    if content.isascii() or b"\0" in content:
        return b""
    return b"".join(line for line in content.splitlines(keepends=True) if not line.isascii())


def guess_encoding(content: bytes) -> str | None:
    """None if the guess is wild, as it is for a file that is not text."""
    # One damaged byte makes the detector rule UTF-8 out, though no other encoding yields so many valid sequences.
    text, _, damaged = decode("", content, "utf-8")
    if damaged < _foreign(text) / 2 and "\0" not in text[:1000]:
        return "utf-8"
    # The detector weighs only the start of its input, which may be English.
    if _foreign(text) >= _TELLING_CHARACTERS:
        content = _foreign_lines(content) or content
    guess = chardet.detect(content, prefer_superset=True, max_bytes=max(1, len(content)))
    return guess["encoding"] if guess["confidence"] > _LEAST_CONFIDENCE else None


def guess_ahead(pieces: Iterator[tuple[bytes, bool]]) -> str | None:
    """For a file that can be read twice, since its start may hold too little to tell by. None if it is one piece."""
    first, last = next(pieces)
    if last or b"\0" in first:
        return None
    later, seen = b"", len(_foreign_lines(first))
    while not last and seen + len(later) <= _AMPLE_BYTES:
        piece, last = next(pieces)
        later += _foreign_lines(piece)
    return guess_encoding(first + later)


class _Decoder:
    """What cannot be decoded becomes U+FFFD, and is counted. One that the file itself holds is not."""

    def __init__(self, name: str, encoding: str | None, start: bytes) -> None:
        if encoding is None:
            raise AtcError(f"{name} does not look like text in any one encoding; it may be damaged. {_REMEDY}")
        try:
            (start[:4] or b" ").decode(encoding, "replace")
        except (LookupError, UnicodeError):
            raise AtcError(f'"{encoding}" is not an encoding. Try utf-8, gb18030 or cp1252.') from None
        self.encoding, codec = encoding, codecs.lookup(encoding).name
        self._wide = codec.startswith(("utf-16", "utf-32"))
        # Without a byte order mark, these two decode a whole string but refuse a stream.
        if codec in ("utf-16", "utf-32") and not start.startswith(tuple("\ufeff".encode(codec + e) for e in _ENDS)):
            codec += _ENDS[0]
        self._marking, self._dropping = map(codecs.getincrementaldecoder(codec), ("replace", "ignore"))

    def __call__(self, content: bytes, *, first: bool, last: bool) -> Decoded:
        text = self._marking.decode(content, last)
        damaged = len(text) - len(self._dropping.decode(content, last))
        plain = content.isascii() and not self._wide
        return Decoded(text.removeprefix("\ufeff" * first), "ascii" if plain else self.encoding, damaged)


def decode(name: str, content: bytes, encoding: str | None) -> Decoded:
    return _Decoder(name, encoding, content)(content, first=True, last=True)


@dataclass
class Damage:
    """The characters of one file or folder that could not be decoded. Too many are refused."""

    name: str
    place: str = ""
    count: int = 0
    _foreign: int = 0
    _length: int = 0

    def add(self, decoded: Decoded, place: str) -> None:
        """`place` is where the first damaged character of this text stands."""
        self.place = self.place if self.count else place
        self.count += decoded.damaged
        self._foreign += _foreign(decoded.text)
        self._length += len(decoded.text)
        if self.count > max(_FEW, _MOST_DAMAGE * self._foreign, _MOST_OF_ALL * self._length):
            cause = f"this and {self.count - 1:,} more characters are not valid {decoded.encoding}"
            raise AtcError(f"{self.name}, {self.place}: {cause}. {_REMEDY}")

    @property
    def notices(self) -> list[str]:
        count = "1 character" if self.count == 1 else f"{self.count:,} characters"
        notice = f"{self.name}: {count} could not be decoded, and became \ufffd; the first is in {self.place}."
        return [notice] * bool(self.count)


class TextFile:
    """`encoding` and `notices` are those of the text that has been read so far."""

    def __init__(self, name: str, given: str | None, guessed: str | None) -> None:
        self._name, self._settled, self._is_guess = name, given or guessed, not given
        self.encoding, self._damage, self._doubts = "ascii", Damage(name), list[str]()

    @property
    def notices(self) -> list[str]:
        return self._damage.notices + self._doubts

    def read(self, pieces: Iterator[tuple[bytes, bool]]) -> Texts:
        decoder, evidence, line = None, b"", 1
        for piece, last in pieces:
            # A pipe may start with megabytes that look alike in most encodings.
            telling = b"" if self._settled or len(evidence) > _AMPLE_BYTES else _foreign_lines(piece)
            first = decoder is None
            if decoder is None:
                decoder = _Decoder(self._name, self._settled or guess_encoding(piece), piece)
            elif telling and (guess := guess_encoding(evidence + piece)) not in (None, decoder.encoding):
                decoder = _Decoder(self._name, guess, piece)
            evidence += telling
            text, encoding, _ = decoded = decoder(piece, first=first, last=last)
            self.encoding = self.encoding if encoding == "ascii" else encoding
            self._damage.add(decoded, _place(text, text.find("\ufffd"), line))
            # Any bytes decode in an encoding of one byte a character, so only a reader can tell a wrong guess.
            if self._is_guess and not self._doubts and encoding not in ("ascii", "utf-8") and len(text) == len(piece):
                self._doubts = self._doubt(text, line)
            line += text.count("\n")
            yield text, last

    def _doubt(self, text: str, line: int) -> list[str]:
        if not (found := re.search(r"[A-Za-z]{0,15}[^\0-\x7f][^\s,;|]{0,15}", text)):
            return []
        reading = f'read as {self.encoding}, which is a guess, this line has "{found[0]}"'
        return [f"{self._name}, {_place(text, found.start(), line)}: {reading}. Is that wrong? {_REMEDY}"]


def _place(text: str, position: int, first_line: int) -> str:
    breaks = text.count("\n", 0, max(0, position))
    return f"line {first_line + breaks}"

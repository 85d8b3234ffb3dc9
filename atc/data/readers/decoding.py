"""Bytes to text."""

import codecs
import re
from typing import NamedTuple

import chardet

from atc.errors import AtcError

# More than this share of the non-ASCII characters means a wrong encoding, not a damaged file.
_MOST_DAMAGE = 0.05
_FEW = 20
_LEAST_CONFIDENCE = 0.01
_GARBLED = re.compile("Ã[\x80-\xbf]|â[€\x80].|ð[Ÿ\x9f]..")
_REMEDY = "Name its encoding, such as utf-8 or gb18030, with --encoding or with `encoding` in a recipe."


class Decoded(NamedTuple):
    text: str
    encoding: str
    damaged: int


def guess_encoding(content: bytes) -> str | None:
    """None if the guess is wild, as it is for a damaged file."""
    guess = chardet.detect(content, prefer_superset=True, max_bytes=len(content))
    return guess["encoding"] if guess["confidence"] > _LEAST_CONFIDENCE else None


def decode(name: str, content: bytes, encoding: str | None) -> Decoded:
    """What cannot be decoded becomes U+FFFD, and is counted."""
    if encoding is None:
        raise AtcError(f"{name} does not look like text in any one encoding; it may be damaged. {_REMEDY}")
    try:
        text = content.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError:
        raise AtcError(f'"{encoding}" is not an encoding. Try utf-8, gb18030 or cp1252.') from None
    plain = content.isascii() and not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    return Decoded(text, "ascii" if plain else encoding, text.count("\ufffd"))


def refuse_garbled(name: str, decoded: Decoded) -> None:
    """One damaged byte makes the detector take UTF-8 for a one-byte encoding."""
    if not decoded.encoding.lower().startswith("utf") and (sign := _GARBLED.search(decoded.text)):
        line = decoded.text.count("\n", 0, sign.start()) + 1
        raise AtcError(
            f'{name}, line {line}: read as {decoded.encoding}, it has "{sign[0]}", which is garbled. {_REMEDY}'
        )


def damage_notice(name: str, decoded: Decoded, place: str) -> list[str]:
    """`place` is where the first damaged character stands."""
    text, encoding, damaged = decoded
    if damaged > max(_FEW, _MOST_DAMAGE * (len(text) - len(text.encode("ascii", "ignore")))):
        raise AtcError(f"{name}, {place}: this and {damaged - 1:,} more characters are not valid {encoding}. {_REMEDY}")
    count = "1 character" if damaged == 1 else f"{damaged:,} characters"
    return [f"{name}: {count} could not be decoded, and became \ufffd; the first is in {place}."] * bool(damaged)

"""Bytes to text."""

import codecs
from typing import NamedTuple

import chardet

from atc.errors import AtcError

# Damage to more than these shares of the non-ASCII characters, and of all, means a wrong encoding.
_MOST_DAMAGE, _MOST_OF_ALL = 0.05, 0.002
_FEW = 20
_LEAST_CONFIDENCE = 0.01
_REMEDY = "Name its encoding, such as utf-8 or gb18030, with --encoding or with `encoding` in a recipe."


class Decoded(NamedTuple):
    text: str
    encoding: str
    damaged: int


def _foreign(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def guess_encoding(content: bytes) -> str | None:
    """None if the guess is wild, as it is for a file that is not text."""
    # One damaged byte makes the detector rule UTF-8 out, though no other encoding yields so many valid sequences.
    text, _, damaged = decode("", content, "utf-8")
    if 0 < damaged < _foreign(text) / 2 and "\0" not in text[:1000]:
        return "utf-8"
    guess = chardet.detect(content, prefer_superset=True, max_bytes=len(content))
    return guess["encoding"] if guess["confidence"] > _LEAST_CONFIDENCE else None


def decode(name: str, content: bytes, encoding: str | None) -> Decoded:
    """What cannot be decoded becomes U+FFFD, and is counted. One that the file itself holds is not."""
    if encoding is None:
        raise AtcError(f"{name} does not look like text in any one encoding; it may be damaged. {_REMEDY}")
    try:
        text = content.decode(encoding, "replace")
    except (LookupError, UnicodeError):
        raise AtcError(f'"{encoding}" is not an encoding. Try utf-8, gb18030 or cp1252.') from None
    damaged = len(text) - len(content.decode(encoding, "ignore")) if "\ufffd" in text else 0
    plain = content.isascii() and not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    return Decoded(text.removeprefix("\ufeff"), "ascii" if plain else encoding, damaged)


def damage_notice(name: str, decoded: Decoded, place: str) -> list[str]:
    """`place` is where the first damaged character stands."""
    text, encoding, damaged = decoded
    if damaged > _FEW and damaged > max(_MOST_DAMAGE * _foreign(text), _MOST_OF_ALL * len(text)):
        raise AtcError(f"{name}, {place}: this and {damaged - 1:,} more characters are not valid {encoding}. {_REMEDY}")
    count = "1 character" if damaged == 1 else f"{damaged:,} characters"
    return [f"{name}: {count} could not be decoded, and became \ufffd; the first is in {place}."] * bool(damaged)

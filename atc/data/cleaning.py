"""Tidy text, and tell its language."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

_ENGLISH = re.compile(
    "the|and|you|your|of|it|that|my|this|what|with|for|is|i|to|are|was|have|has|not|but|be|can|how|from|they|on|at"
)
# The commonest words of languages that get by on unaccented letters for whole sentences.
_NOT_ENGLISH = re.compile(
    "de|la|el|le|les|des|du|et|est|je|pas|une?|una|que|los|las|es|muy|por|para|con|di|il|che|non|uma?|em|com|da"
    "|der|die|das|und|ist|ich|nicht|ein|eine|mit|zu|het|een|ik|niet|en|van|dit|og|och|det|er|jeg|nie|se|ja|ei|bir|ve|bu"
    "|yang|dan|ini|itu|tidak|saya|untuk|ang|ng|sa|mga|ako|na|ya|wa|kwa|ni|hai|ki|ka|ke|ko|nahi"
)
_SCRIPTS = {"zh": "\u4e00-\u9fff", "ja": "\u3040-\u30ff", "ko": "\uac00-\ud7af", "th": "\u0e00-\u0e7f"}


def clean(text: str) -> str:
    """Restore punctuation stored as control characters, and even out quotes, accents and white space."""
    # The object replacement character is the only printable one that ftfy counts among the controls.
    if not text.isprintable() or "\ufffc" in text:
        fixes = _fixes()
        text = fixes.remove_control_chars(fixes.remove_terminal_escapes(fixes.fix_c1_controls(text)))
    if not text.isascii():
        text = unicodedata.normalize("NFC", _fixes().uncurl_quotes(text))
    return " ".join(text.split())


@cache
def _fixes() -> Any:
    from ftfy import fixes

    return fixes


@cache
def _simplifier() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def simplified(text: str) -> str:
    """Traditional Chinese characters become simplified ones."""
    return str(_simplifier().convert(text))


def tidied(text: str, *, simplify: bool) -> str:
    return simplified(clean(text)) if simplify else clean(text)


def detect_language(texts: Sequence[str]) -> str:
    """`en`, a language that its script gives away, or `other`: enough to choose a tokenizer and an encoder."""
    sample = " ".join(text[:300] for text in texts[:: max(1, len(texts) // 2000)]).lower()
    letters = {language: len(re.findall(f"[{script}]", sample)) for language, script in _SCRIPTS.items()}
    words = re.findall(rf"[^\W\d_{''.join(_SCRIPTS.values())}]+", sample)
    if sum(letters.values()) > len(words):
        return "ja" if letters["ja"] > 0.05 * sum(letters.values()) else max(letters, key=letters.__getitem__)
    # Keywords and titles have few common words, so plain letters count as English unless something says otherwise.
    english = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
    foreign = sum(not word.isascii() or bool(_NOT_ENGLISH.fullmatch(word)) for word in words)
    return "en" if foreign + sum(letters.values()) / 2 < max(0.02 * len(words), english / 4) else "other"

"""Tidy text, and tell its language."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from ftfy import fixes

_ENGLISH = {"the", "and", "you", "of", "it", "that", "my", "this", "what", "with", "for", "is", "i", "to"}
_ONLY_ENGLISH = _ENGLISH - {"of", "is", "i", "to", "for", "my"}
_SCRIPTS = {"zh": "\u4e00-\u9fff", "ja": "\u3040-\u30ff", "ko": "\uac00-\ud7af", "th": "\u0e00-\u0e7f"}


def clean(text: str) -> str:
    """Restore punctuation stored as control characters, and even out quotes and white space."""
    if not (text.isascii() and text.isprintable()):
        text = fixes.remove_control_chars(fixes.remove_terminal_escapes(fixes.fix_c1_controls(text)))
        text = fixes.uncurl_quotes(text)
    return " ".join(text.split())


@cache
def _simplifier() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def simplified(text: str) -> str:
    """Traditional Chinese characters become simplified ones."""
    return str(_simplifier().convert(text))


def detect_language(texts: Sequence[str]) -> str:
    """`en`, a language that its script gives away, or `other`: enough to choose a tokenizer and an encoder."""
    sample = " ".join(text[:300] for text in texts[:: max(1, len(texts) // 2000)]).lower()
    letters = {language: len(re.findall(f"[{script}]", sample)) for language, script in _SCRIPTS.items()}
    words = re.findall(rf"[^\W\d_{''.join(_SCRIPTS.values())}]+", sample)
    if sum(letters.values()) > len(words):
        return "ja" if letters["ja"] > 0.05 * sum(letters.values()) else max(letters, key=letters.__getitem__)
    common = sum(word in _ENGLISH for word in words) > 0.06 * len(words)
    telling = sum(word in _ONLY_ENGLISH for word in words) > 0.015 * len(words)
    return "en" if common and telling else "other"

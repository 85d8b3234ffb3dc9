"""Tidy text, and tell its language."""

import re
from collections.abc import Sequence

from ftfy import fixes

_ENGLISH = {"the", "and", "you", "of", "it", "that", "my", "this", "what", "with", "for", "is", "i", "to"}
_ONLY_ENGLISH = _ENGLISH - {"of", "is", "i", "to", "for", "my"}


def clean(text: str) -> str:
    """Restore punctuation stored as control characters, and even out quotes and white space."""
    text = fixes.remove_control_chars(fixes.remove_terminal_escapes(fixes.fix_c1_controls(text)))
    return " ".join(fixes.uncurl_quotes(text).split())


def detect_language(texts: Sequence[str]) -> str:
    """`zh`, `en` or `other`: enough to choose an encoder."""
    sample = " ".join(text[:300] for text in texts[:: max(1, len(texts) // 2000)]).lower()
    han = len(re.findall("[\u4e00-\u9fff]", sample))
    kana = len(re.findall("[\u3040-\u30ff]", sample))
    words = re.findall(r"[^\W\d_\u3040-\u9fff]+", sample)
    if han + kana > len(words):
        return "zh" if kana < 0.05 * han else "other"
    common = sum(word in _ENGLISH for word in words) > 0.06 * len(words)
    telling = sum(word in _ONLY_ENGLISH for word in words) > 0.015 * len(words)
    return "en" if common and telling else "other"

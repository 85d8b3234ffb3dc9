"""Columns that point into the text: a target term, and a dependency parse."""

import re
from collections.abc import Callable
from itertools import pairwise

from atc.data.classes import canonical
from atc.data.table import Table
from atc.recipe.schema import Columns

Tidy = Callable[[str], str]


def _words(text: str) -> list[tuple[int, int]]:
    """A no-break space holds a word together, as tokenizers use it in "2 1/2"."""
    return [match.span() for match in re.finditer(r"\S+(?:\xa0\S+)*", text)]


def _after_tidying(text: str, starts: list[int], tidy: Tidy) -> list[int]:
    """Where ascending places land. The text is tidied a stretch at a time, after the last letter of the one before."""
    landed, length, lead = [], 0, ""
    for start, stop in pairwise([0, *starts]):
        stretch = tidy(lead + text[start:stop] + "x")[:-1]
        length += len(stretch) - len(lead)
        landed.append(length)
        lead = stretch[max(0, len(stretch.rstrip()) - 1) :]
    return landed


def read_targets(table: Table, columns: Columns, texts: list[str], tidy: Tidy) -> list[tuple[int, int]]:
    """Each row's term, as a range of characters in its tidied text."""
    assert columns.target
    edges = [table[name] for name in (columns.start, columns.end) if name and name in table]
    targets = []
    for row, (text, term) in enumerate(zip(texts, table[columns.target], strict=True)):
        given = [canonical(column[row]) for column in edges]
        if len(given) == 2 and all(given):
            start, end = (int(edge) if edge.isdecimal() and len(edge) < 10 else 0 for edge in given)
            words = _words(text)[start:end]
            readings = [(words[0][0], words[-1][1])] if words else []
            readings = [(a, b) for a, b in (*readings, (start, end)) if canonical(text[a:b]) == canonical(term)]
            cause = f"is neither words nor characters {given[0][:10]} to {given[1][:10]} of the text"
        else:
            pattern = r"\s+".join(map(re.escape, term.split()))
            matches = (re.search(one, text, re.IGNORECASE) for one in (rf"\b{pattern}\b", pattern))
            readings, cause = [match.span() for match in matches if match], "is not in the text"
        if not readings or not term.strip():
            raise table.error(row, f'the target "{term[:40]}" {cause}.')
        targets.append((_after_tidying(text, [readings[0][0]], tidy)[0], len(tidy(text[: readings[0][1]]))))
    return targets


def read_parses(table: Table, column: str, texts: list[str], tidy: Tidy) -> list[list[tuple[int, int]]]:
    parses = []
    for row, (text, cell) in enumerate(zip(texts, table[column], strict=True)):
        words, heads = _words(text), [int(head) - 1 for head in re.findall(r"-?\d{1,9}", cell)]
        if len(heads) != len(words) or not all(-1 <= head < len(words) for head in heads):
            cause = f"needs a number from 0 to {len(words)} for each of the text's {len(words)} words"
            raise table.error(row, f'"{column}" {cause}, which spaces must separate.')
        starts = [start for start, _ in words]
        starts = starts if tidy(text) == text else _after_tidying(text, starts, tidy)
        parses.append(list(zip(starts, heads, strict=True)))
    return parses

"""Find the classes of a label column, however people and spreadsheets have spelled them."""

import math
import re
import unicodedata
from collections import Counter

from atc.data.heads import Head
from atc.data.table import Table
from atc.errors import AtcError, suggest

MAX_CLASSES = 2000
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_NO_VALUE = {"nan", "na", "n/a", "null", "none", "inf"}
_STRAY_SHARE = 0.02


def plain_number(value: str) -> str:
    """`12` for a whole number written as `12.0`, `12,00` or `1.2e+01`; anything else as it is."""
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+\d\d", value) and float(value).is_integer():
        return str(int(float(value)))
    return match[1] if (match := re.fullmatch(r"(-?\d+)(\.0+|,00?)", value)) else value


def canonical(value: str) -> str:
    """One spelling for values that differ in case, width, spacing or the form of a whole number."""
    return plain_number(" ".join(unicodedata.normalize("NFKC", value).split()).casefold())


def _sort_key(value: str) -> tuple[float, str]:
    return float(value.replace(",", ".")) if _NUMBER.fullmatch(value) else math.inf, value


def infer_head(table: Table, name: str, positive: str | None) -> Head:
    """Each class keeps its most common spelling."""
    cells = [cell.strip() for cell in table[name]]
    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for cell, count in Counter(cells).most_common():
        if value := canonical(cell):
            counts[value] += count
            spelling.setdefault(value, value if _NUMBER.fullmatch(value) else cell)
    if len(counts) < 2:
        raise AtcError(f'The label column "{name}" needs two or more classes, but has {len(counts)}.')
    if len(counts) > min(MAX_CLASSES, max(20, counts.total() // 2)):
        raise AtcError(
            f'The label column "{name}" has {len(counts):,} different values in {counts.total():,} rows. '
            f"A label may have {MAX_CLASSES:,} classes, with two rows each on average. Is it the right column?"
        )
    if stray := _stray(counts):
        cause = f'"{name}" is "{spelling[stray][:40]}", which does not look like one of its classes.'
        raise table.error(cells.index(spelling[stray]), f"{cause} Correct it, or empty the cell for no label.")
    values = sorted(counts, key=_sort_key)
    if len(values) == 2:
        if positive is not None and canonical(positive) not in values:
            choices = suggest(positive, spelling.values(), "Classes")
            raise AtcError(f'The positive class "{positive}" is not in the column "{name}".\n{choices}')
        named = [canonical(positive)] if positive is not None else ["1", "true", "yes"]
        chosen = next((value for value in named if value in counts), min(values[::-1], key=counts.__getitem__))
        values.sort(key=chosen.__eq__)
    return Head(name, tuple(spelling[value] for value in values))


def _stray(counts: Counter[str]) -> str | None:
    """A value that would silently become a class: a spreadsheet's error, or an odd word among numbers."""
    words = [value for value in counts if not _NUMBER.fullmatch(value)]
    errors = [word for word in words if re.fullmatch(r"#(n/a|div/0!|value!|ref!|num!|name\?)", word)]
    odd = set(words) <= _NO_VALUE or sum(counts[word] for word in words) < _STRAY_SHARE * counts.total()
    return next(iter(errors or (words if odd and len(counts) - len(words) > 1 else ())), None)

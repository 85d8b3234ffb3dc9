"""Find the classes of a label column, however people and spreadsheets have spelled them."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from atc.data.heads import Head, Heads
from atc.data.table import Table
from atc.errors import AtcError, suggest
from atc.recipe.schema import Data

MAX_CLASSES = 5000
MAX_PROBABILITIES = 1_000_000_000
"""Rows times classes, over all label columns: 4 GB for each model's out-of-fold probabilities."""
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_SPREADSHEET_ERROR = re.compile(r"#(n/a|name\?|(div/0|value|ref|num|null|spill|calc)!)")
_FULL_WIDTH = {";": "；", ",": "，", "|": "｜"}
_LIST_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,]+))\s*,?""")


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


def is_list(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")


def _items(inside: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        items = json.loads(f"[{inside}]")
        if all(isinstance(item, str) for item in items):
            # Half a surrogate pair is no text, and raises here.
            return [item.encode().decode() for item in items]
    # NumPy writes numbers with only spaces between them.
    if re.fullmatch(r"[\d.\s]+", inside):
        return inside.split()
    return ["".join(groups) for groups in _LIST_ITEM.findall(inside)]


def split_labels(cell: str, separator: str) -> list[str]:
    """The labels in one cell: a list as JSON, Python or NumPy writes it, or else the parts between separators."""
    if is_list(cell := cell.strip()):
        parts = _items(cell[1:-1])
    else:
        parts = cell.replace(_FULL_WIDTH.get(separator, separator), separator).split(separator)
    return [part.strip() for part in parts if part.strip()]


def _spellings(cells: Counter[str]) -> dict[str, Counter[str]]:
    found: dict[str, Counter[str]] = {}
    for cell, count in cells.items():
        if value := canonical(cell):
            found.setdefault(value, Counter())[cell] += count
            if len(found) > MAX_CLASSES:
                break
    return dict(sorted(found.items(), key=lambda item: _sort_key(item[0])))


def _usual(value: str, spellings: Counter[str]) -> str:
    is_plain = _NUMBER.fullmatch(value) and any(cell.strip() == value for cell in spellings)
    return value if is_plain else spellings.most_common(1)[0][0].strip()


def _kind(table: Table, column: str, names: Iterable[str]) -> Literal["text", "number", "truth"]:
    names = set(names)
    if table.columns[table.position(column)] in table.strings:
        return "text"
    if names <= {"True", "False"}:
        return "truth"
    return "number" if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", name) for name in names) else "text"


def infer_heads(table: Table, data: Data) -> tuple[Heads, list[str]]:
    """The heads of the label columns, and notices of spellings that were merged or perhaps should be."""
    heads: list[Head] = []
    notices = []
    for name in data.label:
        cells = Counter(table[name])
        separator = data.separator or ";"
        filled = [cell for cell in cells if cell.strip()]
        may_join = data.separator or all(is_list(cell.strip()) for cell in filled)
        parts = {cell: split_labels(cell, separator) for cell in filled if may_join}
        if joined := any(len(found) > 1 for found in parts.values()):
            _refuse_vectors(table, name, list(parts.values()))
            cells = Counter(part for cell in cells.elements() for part in parts.get(cell, ()))
        spellings = _spellings(cells)
        names = {value: _usual(value, found) for value, found in spellings.items()}
        # Among several label columns, one that holds only a mark or nothing is a label to tick.
        ticked = len(data.label) > 1 and len(names) == 1 and any(not cell.strip() for cell in cells)
        _check(table, name, names, sum(found.total() for found in spellings.values()), least=1 if ticked else 2)
        kind = _kind(table, name, names.values())
        if joined:
            prefix = f"{name}: " * (len(data.label) > 1)
            heads += [Head(prefix + label, ("", label), name, separator, kind) for label in names.values()]
        elif ticked:
            heads.append(Head(name, ("", *names.values()), kind=kind))
        else:
            order = _positive_last(name, spellings, data.positive) if len(names) == 2 else names
            heads.append(Head(name, tuple(names[value] for value in order), kind=kind))
        merged = [" and ".join(f'"{cell[:40]}"' for cell in found) for found in spellings.values() if len(found) > 1]
        if merged:
            more = f", and {len(merged) - 3} more" * (len(merged) > 3)
            notices.append(f'In "{name}", these spellings are one class: {"; ".join(merged[:3])}{more}.')
        if stray := next((value for value in names if value.endswith((".", "。")) and value[:-1] in names), None):
            notices.append(f'In "{name}", "{names[stray[:-1]][:40]}" and "{names[stray][:40]}" are two classes.')
    if (width := sum(head.size for head in heads)) * len(table.rows) > MAX_PROBABILITIES:
        raise AtcError(
            f"{table.name} has {len(table.rows):,} rows and {width:,} classes, counting two for each joined label. "
            f"Rows times classes may be {MAX_PROBABILITIES:,}. Sample the rows, or merge classes."
        )
    return Heads(heads), notices


def _refuse_vectors(table: Table, column: str, lists: list[list[str]]) -> None:
    if len({*map(len, lists)}) == 1 and all(re.fullmatch(r"[01](\.0*)?", part) for parts in lists for part in parts):
        raise AtcError(
            f'{table.name}: the label column "{column}" holds lists of 0 and 1, which do not name their labels. '
            "Give each label a column of its own, or list the names of the labels that apply."
        )


def _check(table: Table, column: str, names: dict[str, str], rows: int, least: int) -> None:
    place = f'{table.name}: the label column "{column}"'
    if len(names) < least:
        found = f'every label is "{next(iter(names.values()))[:40]}"' if names else "it is empty"
        raise AtcError(f"{place} needs two or more classes, but {found}.")
    if len(names) > min(MAX_CLASSES, max(20, rows // 2)):
        values = f"over {MAX_CLASSES:,} different values"
        if len(names) <= MAX_CLASSES:
            values = f"{len(names):,} different values in {rows:,} rows"
        raise AtcError(
            f"{place} has {values}. "
            f"A label may have {MAX_CLASSES:,} classes, with two rows each on average. Is it the right column?"
        )
    if broken := next((name for value, name in names.items() if _SPREADSHEET_ERROR.fullmatch(value)), None):
        row = next(row for row, cell in enumerate(table[column]) if broken in cell)
        raise table.error(row, f'"{column}" is "{broken}", a spreadsheet\'s error. Correct it, or empty the cell.')


def _positive_last(column: str, spellings: dict[str, Counter[str]], positive: str | None) -> list[str]:
    values = list(spellings)
    if positive is not None and canonical(positive) not in values:
        choices = suggest(positive, (_usual(*item) for item in spellings.items()), "Classes")
        raise AtcError(f'The positive class "{positive}" is not in the column "{column}".\n{choices}')
    named = [canonical(positive)] if positive is not None else ["1", "true", "yes"]
    rarer = min(values[::-1], key=lambda value: spellings[value].total())
    return sorted(values, key=next((value for value in named if value in values), rarer).__eq__)

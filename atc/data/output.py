"""Write tables as UTF-8 CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from atc.data.heads import Heads, Labels

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*")


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_csv(rows: Iterable[Sequence[str]], *, for_spreadsheets: bool = True) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(([*map(as_text, row)] for row in rows) if for_spreadsheets else rows)
    return buffer.getvalue()


def class_names(heads: Heads, predicted: Labels) -> list[list[str]]:
    return [[head.classes[number] for head, number in zip(heads, row, strict=True)] for row in predicted.tolist()]


def proba_columns(heads: Heads) -> list[str]:
    return [f"proba_{head.name}_{name}" for head in heads for name in head.classes]


def submission(id_column: str | None, ids: Sequence[str], heads: Heads, predicted: Labels) -> str:
    """A competition's answer file. A scorer reads it, so ids and labels stand exactly as given."""
    rows = ([row_id, *names] for row_id, names in zip(ids, class_names(heads, predicted), strict=True))
    return to_csv([[id_column or "ID", *(head.name for head in heads)], *rows], for_spreadsheets=False)

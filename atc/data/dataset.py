"""Turn a table into a corpus."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from atc.data.classes import canonical, plain_number
from atc.data.cleaning import detect_language, tidied
from atc.data.folds import numbered
from atc.data.spans import read_parses, read_targets
from atc.data.table import Table
from atc.data.texts import Corpus, Rows
from atc.data.words import Segmenter
from atc.errors import AtcError
from atc.recipe.schema import Columns, Context


@dataclass(frozen=True)
class Dataset:
    """`order[i]` is the table row that became corpus row `i`."""

    table: Table
    corpus: Corpus
    order: Rows

    def column(self, name: str) -> list[str]:
        cells = self.table[name]
        return [cells[row] for row in self.order]

    def ids(self, column: str | None) -> list[str]:
        """Row ids in corpus order: the column's, or else positions in the table from 0."""
        return [cell.strip() for cell in self.column(column)] if column else [*map(str, self.order)]

    @property
    def dialogue(self) -> Rows:
        """Each corpus row's dialogue; without dialogues, a row is one by itself."""
        return np.array(self.corpus.dialogue or range(len(self.corpus)), np.int64)

    @property
    def lines(self) -> Rows:
        """Each corpus row's line in its file."""
        return np.array(self.table.lines, np.int64)[self.order]

    @property
    def table_order(self) -> Rows:
        """Indexes an array of corpus rows back into the table's order."""
        return np.argsort(self.order)


class Reading(NamedTuple):
    """All that turns a table into a corpus. A run keeps it, so that new rows are read as the training rows were."""

    columns: Columns
    context: Context
    language: str
    simplify: bool
    segmenter: Segmenter


def build_dataset(table: Table, reading: Reading, *, training: bool = False) -> Dataset:
    columns = reading.columns
    if not training:
        _refuse_shifted(table, columns)
    order, dialogue = _turn_order(table, columns)
    tidy = cache(partial(tidied, simplify=reading.simplify))

    def joined(*names: str) -> list[str]:
        cells = table.joined(names)
        return [cells[row] for row in order.tolist()]

    raw, second = joined(*columns.text), columns.pair or columns.target
    text = [*map(tidy, raw)]
    corpus = Corpus(
        text=text,
        second=[*map(tidy, joined(second))] if second else None,
        speaker=[*map(tidy, joined(columns.speaker))] if columns.speaker else None,
        dialogue=dialogue,
        language=detect_language(text) if reading.language == "auto" else reading.language,
        speaker_prefix=reading.context.speaker_prefix,
        max_after=reading.context.max_after,
        segmenter=reading.segmenter,
        simplify=reading.simplify,
        target=read_targets(table, columns, raw, tidy) if columns.target else None,
        parse=read_parses(table, columns.parse, raw, tidy) if columns.parse and columns.parse in table else None,
    )
    return Dataset(table, corpus, order)


def _refuse_shifted(table: Table, columns: Columns) -> None:
    """Without a header, only the cells can show that ids or labels stand where the training table had its text."""
    if not all(re.fullmatch(r"column\d+", name) for name in table.columns):
        return
    sample = table.select(range(0, len(table.rows), 1 + len(table.rows) // 500))

    def size(name: str) -> int:
        return len("".join(sample[name]).encode())

    def repeats(name: str) -> bool:
        return len(set(sample[name])) <= len(sample.rows) / 2

    def is_spaced(name: str) -> bool:
        return any(len(cell.split()) > 1 or not cell.isascii() for cell in sample[name])

    others = [name for name in table.columns if name not in columns.inputs and is_spaced(name) and not repeats(name)]
    for name in filter(None, (*columns.text, columns.pair)):
        if others and (repeats(name) or not is_spaced(name)) and size(other := max(others, key=size)) > 2 * size(name):
            raise AtcError(
                f"{table.name} has no header, and its text seems to be in {other}, but the training table's was in "
                f"{name}. Order the columns as in training, or add a header that calls the text {name}."
            )


def _turn_order(table: Table, columns: Columns) -> tuple[Rows, list[int] | None]:
    if not columns.dialogue:
        return np.arange(len(table.rows)), None
    names = [plain_number(cell.strip()) for cell in table[columns.dialogue]]
    if "" in names:
        raise table.error(names.index(""), f'"{columns.dialogue}" is empty. Give every turn its dialogue.')
    dialogue = numbered(names)
    position = np.zeros(len(names))
    for row, cell in enumerate(table[columns.order] if columns.order else ()):
        try:
            position[row] = _position(canonical(cell))
        except ValueError:
            cause = f'"{columns.order}" is "{cell[:40]}", but must be a number or a time like 2024-01-31 09:30.'
            raise table.error(row, cause) from None
    order = np.lexsort((position, dialogue))
    return order, dialogue[order].tolist()


def _position(cell: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(cell)):
            return number
    time = datetime.fromisoformat(cell.upper())
    # In this machine's zone, the hour that summer time skips would come out of order.
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()

"""Turn a table into a corpus and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from atc.data.classes import canonical, plain_number
from atc.data.cleaning import clean, detect_language
from atc.data.folds import numbered
from atc.data.heads import Heads, Labels
from atc.data.table import Table
from atc.data.texts import Corpus, Rows
from atc.errors import AtcError, suggest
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
    def table_order(self) -> Rows:
        """Indexes an array of corpus rows back into the table's order."""
        return np.argsort(self.order)


def expected_columns(columns: Columns) -> list[str]:
    single = (columns.pair, columns.id, columns.dialogue, columns.speaker, columns.order, columns.group, columns.fold)
    return [*columns.text, *columns.label, *filter(None, single)]


def build_dataset(table: Table, columns: Columns, context: Context, language: str) -> Dataset:
    order, dialogue = _turn_order(table, columns)

    def cleaned(*names: str) -> list[str]:
        cells = [" ".join(parts) for parts in zip(*(table[name] for name in names), strict=True)]
        distinct = {cell: clean(cell) for cell in set(cells)}
        return [distinct[cells[row]] for row in order]

    text = cleaned(*columns.text)
    corpus = Corpus(
        text=text,
        second=cleaned(columns.pair) if columns.pair else None,
        speaker=cleaned(columns.speaker) if columns.speaker else None,
        dialogue=dialogue,
        language=detect_language(text) if language == "auto" else language,
        speaker_prefix=context.speaker_prefix,
        max_after=context.max_after,
    )
    return Dataset(table, corpus, order)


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
    try:
        return float(cell)
    except ValueError:
        return datetime.fromisoformat(cell.upper()).timestamp()


def _encode(table: Table, heads: Heads) -> Labels:
    labels = np.empty((len(table.rows), len(heads)), np.int64)
    for index, head in enumerate(heads):
        numbers = {"": -1} | {canonical(name): number for number, name in enumerate(head.classes)}
        cells = table[head.name]
        spellings = {cell: canonical(cell) for cell in dict.fromkeys(cells)}
        for cell, value in spellings.items():
            if value not in numbers:
                choices = suggest(cell, head.classes, "Classes")
                cause = f'"{head.name}" is "{cell[:40]}", which the training table never has.\n{choices}'
                raise table.error(cells.index(cell), cause)
        labels[:, index] = [numbers[spellings[cell]] for cell in cells]
    return labels


def read_labels(dataset: Dataset, heads: Heads) -> Labels:
    """The labels in the dataset's own table, in corpus order."""
    return _encode(dataset.table, heads)[dataset.order]


def rows_by_id(table: Table, column: str, wanted: Sequence[str]) -> Rows:
    """The row of `table` that has each of the wanted ids."""
    rows: dict[str, int] = {}
    for row, cell in enumerate(table[column]):
        if rows.setdefault(plain_number(cell.strip()), row) != row:
            raise table.error(row, f'the id "{cell[:40]}" stands twice, so rows cannot be joined on it.')
    wanted = [plain_number(name) for name in wanted]
    if missing := [name for name in wanted if name not in rows]:
        raise AtcError(f'{table.name} lacks {len(missing):,} of the ids, such as "{missing[0][:40]}".')
    return np.array([rows[name] for name in wanted], np.int64)


def join_labels(dataset: Dataset, answers: Table, id_column: str, heads: Heads) -> Labels:
    """The labels that another table gives to the dataset's ids, in corpus order."""
    return _encode(answers, heads)[rows_by_id(answers, id_column, dataset.ids(id_column))]

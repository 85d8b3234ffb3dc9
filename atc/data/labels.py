"""Turn label cells into class numbers, and class numbers back into cells."""

from collections.abc import Sequence

import numpy as np

from atc.data.classes import canonical, plain_number, split_labels
from atc.data.dataset import Dataset
from atc.data.heads import Head, Heads, Labels
from atc.data.output import Output
from atc.data.table import Table
from atc.data.texts import Rows
from atc.errors import AtcError, suggest


def _encode(table: Table, heads: Heads) -> Labels:
    """A class that `heads` lack gets a number past theirs, and a joined label that they lack a further column."""
    labels = np.empty((len(table.rows), len(heads)), np.int64)
    unseen = []
    for column, indexes in heads.columns.items():
        cells, first = table[column], heads[indexes[0]]
        distinct = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
        names = [heads[index].classes[1] for index in indexes] if first.column else first.classes
        coded, known = (_joined if first.column else _single)(list(distinct), names, first)
        # Several labels, none of them known, are another coding rather than new classes.
        if not known and len({*map(canonical, distinct)} - {""}) > 1:
            row = next(row for row, cell in enumerate(cells) if cell.strip())
            cause = f'"{column}" is "{cells[row][:40]}", and no label here is one of the training table\'s.'
            raise table.error(row, f"{cause}\n{suggest(cells[row], names, 'Classes')}")
        coded = coded[[distinct[cell] for cell in cells]]
        labels[:, indexes] = coded[:, : len(indexes)]
        unseen.append(coded[:, len(indexes) :])
    return np.hstack([labels, *unseen])


def _single(cells: list[str], names: Sequence[str], head: Head) -> tuple[Labels, bool]:
    numbers = {canonical(name): number for number, name in enumerate(names)}
    values = map(canonical, cells)
    coded = np.array([numbers.setdefault(v, len(numbers)) if v or v in numbers else -1 for v in values], np.int64)
    return coded[:, None], bool(((coded >= 0) & (coded < head.size)).any())


def _joined(cells: list[str], names: Sequence[str], head: Head) -> tuple[Labels, bool]:
    numbers = {canonical(name): number for number, name in enumerate(names)}
    found = [[numbers.setdefault(canonical(p), len(numbers)) for p in split_labels(c, head.separator)] for c in cells]
    coded = np.zeros((len(cells), len(numbers)), np.int64)
    for row, cell, present in zip(coded, cells, found, strict=True):
        row[present] = 1
        row -= not cell.strip()
    return coded, bool((coded[:, : len(names)] > 0).any()) or len(numbers) == len(names)


def unseen_notice(table: Table, heads: Heads, labels: Labels) -> list[str]:
    sizes = [head.size for head in heads] + [1] * (labels.shape[1] - len(heads))
    count = int((labels >= sizes).any(1).sum())
    return [f"{table.name}: rows with a label that training never saw, which count as errors: {count:,}."] * (count > 0)


def label_cells(heads: Heads, predicted: Labels) -> dict[str, list[str]]:
    """Each label column's cells, spelled as in the training table."""
    columns = {}
    for column, indexes in heads.columns.items():
        names = [np.array(heads[index].classes, object)[predicted[:, index]].tolist() for index in indexes]
        columns[column] = [heads[indexes[0]].separator.join(filter(None, row)) for row in zip(*names, strict=True)]
    return columns


def submission(id_column: str | None, ids: Sequence[str], heads: Heads, predicted: Labels) -> Output:
    """A competition's answer file."""
    cells = label_cells(heads, predicted)
    rows = list(zip(ids, *cells.values(), strict=True))
    return Output([id_column or "ID", *cells], rows, exact=range(1 + len(cells)), for_scorer=True)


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

"""Load what a recipe names: the training rows with their heads and folds, and the test rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.classes import canonical, infer_head
from atc.data.dataset import Dataset, build_dataset, expected_columns, join_labels, read_labels
from atc.data.folds import assign_folds, link, numbered
from atc.data.heads import Heads, Labels
from atc.data.sources import locate
from atc.data.table import MissingColumn, Table, read_table
from atc.data.texts import Corpus, Rows
from atc.errors import AtcError
from atc.recipe.load import Key, LoadedRecipe
from atc.recipe.schema import Columns, Source


@dataclass(frozen=True)
class Task:
    """`rows` are the labelled rows of `train`; `labels`, `groups` and `folds` run parallel to them."""

    train: Dataset
    heads: Heads
    rows: Rows
    labels: Labels
    groups: Rows
    folds: Rows
    test: Dataset | None
    test_labels: Labels | None

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1


def load_task(loaded: LoadedRecipe, data_dir: Path | None = None) -> Task:
    recipe, data = loaded.recipe, loaded.recipe.data
    expected = expected_columns(data)
    if data_dir and not data_dir.is_dir():
        raise AtcError(f"--data-dir is {data_dir}, but there is no such folder.")
    with _blaming_the_recipe(loaded):
        table = read_source(loaded, ("data", "train"), data.train, expected, data_dir)
        heads = Heads(infer_head(table, name, data.positive) for name in data.label)
        if data.positive is not None and all(head.size > 2 for head in heads):
            raise loaded.origins.error(("data", "positive"), f"needs two classes, but there are {heads[0].size}.")
        train = build_dataset(table, data, recipe.context, data.language)
        if not any(train.corpus.text):
            raise loaded.origins.error(("data", "text"), f"names a column that is empty in {table.name}.")
        labels = read_labels(train, heads)
        rows = np.flatnonzero((labels >= 0).any(1))
        groups = numbered(_groups(train, data.group)[rows].tolist())
        if data.fold:
            folds = _given_folds(train, data.fold, rows, groups)
        elif groups.max() + 1 < recipe.folds:
            cause = f"is {recipe.folds}, but {table.name} has only {groups.max() + 1} independent labelled"
            raise loaded.origins.error(("folds",), f"{cause} texts, groups or dialogues. Each fold needs one.")
        else:
            folds = assign_folds(labels[rows], heads, groups, recipe.folds, recipe.seed)

        test = test_labels = None
        if data.test:
            table = read_source(loaded, ("data", "test"), data.test, expected, data_dir)
            test = build_dataset(table, data, recipe.context, train.corpus.language)
            if data.test_labels and data.id:
                answers = read_source(loaded, ("data", "test_labels"), data.test_labels, expected, data_dir)
                test_labels = join_labels(test, answers, data.id, heads)
            elif any(name in table for name in data.label):
                test_labels = read_labels(test, heads)
            if test_labels is not None and (test_labels < 0).all():
                test_labels = None
        if data.id and (lacking := [d.table for d in (train, test) if d and data.id not in d.table]):
            raise MissingColumn(data.id, lacking[0])
    return Task(train, heads, rows, labels[rows], groups, folds, test, test_labels)


@contextmanager
def _blaming_the_recipe(loaded: LoadedRecipe) -> Iterator[None]:
    try:
        yield
    except MissingColumn as missing:
        named = loaded.recipe.data.model_dump(include=set(Columns.model_fields))
        key = next(k for k, v in named.items() if missing.column in (v if isinstance(v, list) else [v]))
        cause = f'is "{missing.column}", but {missing.table_name} has no such column.\n{missing.choices}'
        raise loaded.origins.error(("data", key), cause) from None


def read_source(
    loaded: LoadedRecipe, key: Key, source: Source, expected: Sequence[str], data_dir: Path | None
) -> Table:
    try:
        path = locate(source, loaded.origins[*key, "path"].folder, data_dir)
    except AtcError as error:
        raise loaded.origins.error(key, f'is "{source.path}", but {error}') from None
    return read_table(path, expected, member=source.member, sheet=source.sheet, encoding=source.encoding)


def _contents(corpus: Corpus) -> list[object]:
    """What makes a row a duplicate. Short turns repeat everywhere, so in dialogues the whole decides."""
    texts = [canonical(text) for text in corpus.text]
    if corpus.dialogue is not None:
        turns = defaultdict(list)
        for number, text in zip(corpus.dialogue, texts, strict=True):
            turns[number].append(text)
        content = numbered([tuple(dialogue) for dialogue in turns.values()])
        return [*content[corpus.dialogue].tolist()]
    if corpus.second:
        return [frozenset(pair) for pair in zip(texts, map(canonical, corpus.second), strict=True)]
    return [text or row for row, text in enumerate(texts)]


def _groups(train: Dataset, column: str | None) -> Rows:
    duplicates = numbered(_contents(train.corpus))
    if not column:
        return duplicates
    return link(duplicates, numbered([canonical(cell) or row for row, cell in enumerate(train.column(column))]))


def _given_folds(train: Dataset, column: str, rows: Rows, groups: Rows) -> Rows:
    cells = np.array([canonical(cell) for cell in train.column(column)])[rows]
    names = sorted(set(cells), key=lambda name: (len(name), name))
    if "" in names or not 3 <= len(names) <= 100:
        raise AtcError(f'The fold column "{column}" must put every labelled row in one of 3 to 100 folds.')
    folds = np.array([names.index(cell) for cell in cells], np.int64)
    strays = np.flatnonzero(folds != folds[np.unique(groups, return_index=True)[1]][groups])
    if len(strays):
        cause = f'"{column}" parts this row from its dialogue, its group or its duplicate, which would leak.'
        raise train.table.error(train.order[rows[strays[0]]], cause)
    return folds

"""Load what a recipe names: the training rows with their heads and folds, and the test rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atc.data.classes import canonical, infer_heads
from atc.data.cleaning import clean, simplified
from atc.data.dataset import Dataset, Reading, build_dataset
from atc.data.duplicates import contents
from atc.data.folds import SLICES, Scheme, assign_folds, assign_holdout, link, numbered
from atc.data.heads import Heads, Labels
from atc.data.labels import join_labels, read_labels, unseen_notice
from atc.data.readers import read_table
from atc.data.readers.decoding import decode, guess_encoding
from atc.data.sources import locate
from atc.data.table import MissingColumn, Table
from atc.data.texts import Rows
from atc.data.words import Segmenter
from atc.errors import AtcError
from atc.recipe.load import Key, LoadedRecipe
from atc.recipe.schema import Columns, Source, listed

_ROWS_A_FOLD = 4


@dataclass(frozen=True)
class Task:
    """`rows` are the labelled rows of `train`; `labels`, `groups` and `folds` run parallel to them."""

    train: Dataset
    reading: Reading
    heads: Heads
    rows: Rows
    labels: Labels
    groups: Rows
    folds: Rows
    scheme: Scheme
    test: Dataset | None
    test_labels: Labels | None
    notices: list[str]


@dataclass(frozen=True)
class RecipeWithTables(LoadedRecipe):
    """`tables` are in memory already, by their keys in the recipe."""

    tables: Mapping[Key, Table]


def load_task(loaded: LoadedRecipe, data_dir: Path | None = None) -> Task:
    recipe, data = loaded.recipe, loaded.recipe.data
    if data_dir and not data_dir.is_dir():
        raise AtcError(f"--data-dir is {data_dir}, but there is no such folder.")
    with _blaming_the_recipe(loaded):
        table = read_source(loaded, ("data", "train"), data.train, data.names, data_dir)
        heads, notices = infer_heads(table, data)
        notices = [*table.notices, *notices]
        if data.positive is not None and all(head.size > 2 or head.column for head in heads):
            count = heads[0].size if len(heads) == 1 else "more"
            raise loaded.origins.error(("data", "positive"), f"needs two classes, but there are {count}.")
        columns = Columns(**data.model_dump(include=set(Columns.model_fields)))
        reading = Reading(columns, recipe.context, data.language, recipe.cleaning.simplify, _segmenter(loaded))
        train = build_dataset(table, reading, training=True)
        reading = reading._replace(language=train.corpus.language)
        if not any(train.corpus.text):
            raise loaded.origins.error(("data", "text"), f"names a column that is empty in {table.name}.")
        if data.parse and data.parse not in table:
            raise MissingColumn(data.parse, table)
        labels = read_labels(train, heads)
        rows = np.flatnonzero((labels >= 0).any(1))
        groups = numbered(_groups(train, data.group)[rows].tolist())
        folds = _folds(loaded, train, heads, rows, labels[rows], groups)
        scheme = Scheme(1, holdout=True) if recipe.holdout else Scheme(int(folds.max()) + 1)

        test = test_labels = None
        if data.test:
            table = read_source(loaded, ("data", "test"), data.test, data.names, data_dir, columns.bare)
            test = build_dataset(table, reading)
            notices += table.notices
            if data.test_labels and data.id:
                table = read_source(loaded, ("data", "test_labels"), data.test_labels, data.names, data_dir)
                test_labels = join_labels(test, table, data.id, heads)
            elif any(name in table and "".join(table[name]).strip() for name in data.label):
                test_labels = read_labels(test, heads)
            elif others := [name for name in table.columns if name and name not in train.table]:
                notices.append(
                    f'{table.name} is predicted but not scored, as it has no labels in "{data.label[0]}". '
                    f"If they are in another column ({', '.join(others[:12])}), give it the training table's name."
                )
            if test_labels is not None:
                notices += unseen_notice(table, heads, test_labels)
                test_labels = None if (test_labels < 0).all() else test_labels
        if data.id and (lacking := [d.table for d in (train, test) if d and data.id not in d.table]):
            raise MissingColumn(data.id, lacking[0])
    return Task(train, reading, heads, rows, labels[rows], groups, folds, scheme, test, test_labels, notices)


def _segmenter(loaded: LoadedRecipe) -> Segmenter:
    cleaning = loaded.recipe.cleaning

    def lines(key: str) -> list[str]:
        given = getattr(cleaning, key)
        if isinstance(given, str):
            if not (path := loaded.origins["cleaning", key].folder / given).is_file():
                raise loaded.origins.error(("cleaning", key), f'is "{given}", but there is no file {path}.')
            content = path.read_bytes()
            given = decode(path.name, content, guess_encoding(content) if content else "utf-8").text.splitlines()
        given = [simplified(line) if cleaning.simplify else line for line in given]
        return [clean(line).lower() for line in given if line.strip()]

    return Segmenter(tuple(lines("dictionary")), tuple(lines("stop_words")), cleaning.punctuation, unspaced=True)


def _folds(loaded: LoadedRecipe, train: Dataset, heads: Heads, rows: Rows, labels: Labels, groups: Rows) -> Rows:
    recipe, available = loaded.recipe, int(groups.max()) + 1
    if recipe.data.fold:
        if recipe.holdout:
            raise loaded.origins.error(("holdout",), "and data.fold both say how to split the rows. Keep one.")
        return _given_folds(train, recipe.data.fold, rows, groups)
    count = SLICES if recipe.holdout else recipe.folds
    if not recipe.holdout and "folds" not in recipe.model_fields_set:
        count = max(3, min(count, available, len(rows) // _ROWS_A_FOLD))
    if available < count:
        cause = f"needs {count} independent labelled texts, groups or dialogues, but {train.table.name} has only"
        raise loaded.origins.error(("holdout" if recipe.holdout else "folds",), f"{cause} {available}.")
    if recipe.holdout:
        return assign_holdout(labels, heads, groups, recipe.holdout, recipe.seed)
    return assign_folds(labels, heads, groups, count, recipe.seed)


@contextmanager
def _blaming_the_recipe(loaded: LoadedRecipe) -> Iterator[None]:
    try:
        yield
    except MissingColumn as missing:
        named = loaded.recipe.data.model_dump(include=set(Columns.model_fields))
        key = next(k for k, v in named.items() if missing.column in listed(v))
        cause = f'is "{missing.column}", but {missing.table_name} has no such column.\n{missing.choices}'
        raise loaded.origins.error(("data", key), cause) from None


def read_source(
    loaded: LoadedRecipe,
    key: Key,
    source: Source,
    expected: Sequence[str],
    data_dir: Path | None,
    bare: str | None = None,
) -> Table:
    if isinstance(loaded, RecipeWithTables) and key in loaded.tables:
        return loaded.tables[key]
    try:
        path = locate(source, loaded.origins[*key, "path"].folder, data_dir)
    except AtcError as error:
        raise loaded.origins.error(key, f'is "{source.path}", but {error}') from None
    where = source.model_dump(include={"member", "sheet", "encoding", "header"})
    return read_table(path, expected, bare=bare, **where)


def _groups(train: Dataset, column: str | None) -> Rows:
    duplicates = numbered(contents(train.corpus))
    if not column:
        return duplicates
    return link(duplicates, numbered([canonical(cell) or row for row, cell in enumerate(train.column(column))]))


def _given_folds(train: Dataset, column: str, rows: Rows, groups: Rows) -> Rows:
    cells = np.array([canonical(cell) for cell in train.column(column)], object)[rows]
    names = sorted(set(cells), key=lambda name: (len(name), name))
    if "" in names or not 3 <= len(names) <= 100:
        raise AtcError(f'The fold column "{column}" must put every labelled row in one of 3 to 100 folds.')
    folds = np.array([names.index(cell) for cell in cells], np.int64)
    strays = np.flatnonzero(folds != folds[np.unique(groups, return_index=True)[1]][groups])
    if len(strays):
        cause = f'"{column}" parts this row from its dialogue, its group or its duplicate, which would leak.'
        raise train.table.error(train.order[rows[strays[0]]], cause)
    return folds

"""Further text without labels, for models that pretrain."""

from pathlib import Path

from atc.data.classes import canonical
from atc.data.cleaning import tidied
from atc.data.table import MissingColumn
from atc.data.task import Task, read_source
from atc.data.texts import Corpus
from atc.recipe.load import LoadedRecipe


def load_unlabelled(loaded: LoadedRecipe, task: Task, data_dir: Path | None) -> tuple[list[str], str]:
    """The distinct texts of `data.unlabelled` that are no training or test text, cleaned, and a line about them."""
    key, source = ("data", "unlabelled"), loaded.recipe.data.unlabelled
    assert source
    columns = source.text or task.reading.columns.text
    table = read_source(loaded, key, source, columns, data_dir, bare=columns[0])
    try:
        cells = table.joined(table.columns if len(table.columns) == 1 and not source.text else columns)
    except MissingColumn as missing:
        cause = f'has no column "{missing.column}". Name its text column in data.unlabelled.text.\n{missing.choices}'
        raise loaded.origins.error(key, cause) from None
    texts = {canonical(text): text for cell in cells if (text := tidied(cell, simplify=task.reading.simplify))}
    tested = texts.keys() & (_contents(task.test.corpus) if task.test else set())
    known = tested | _contents(task.train.corpus)
    kept = [text for content, text in texts.items() if content not in known]
    without = f", without {len(tested):,} that are in the test table" * bool(tested)
    return kept, f"{table.described}: {len(kept):,} further texts to pretrain on{without}"


def _contents(corpus: Corpus) -> set[str]:
    return set(map(canonical, (*corpus.text, *(corpus.second or ()))))

"""Probabilities by row id: written for others to stack, and read from others."""

import numpy as np

from atc.data.classes import canonical
from atc.data.heads import Heads, Probabilities
from atc.data.labels import rows_by_id
from atc.data.output import Output
from atc.data.table import Table
from atc.errors import AtcError
from atc.run.results import Predictions, Results

COLUMNS = ("id", "fold")
TEST = "test"


def proba_columns(heads: Heads) -> list[str]:
    return [f"proba_{head.name}_{name}" for head in heads for name in head.classes]


def export_probabilities(results: Results, model: str) -> Output:
    """One line a row: its id, its fold (or `test`) and the model's probabilities."""
    lines = []
    for rows in filter(None, (results.oof, results.test)):
        folds = map(str, rows.folds) if rows is results.oof else [TEST] * len(rows.ids)
        for row_id, fold, proba in zip(rows.ids, folds, rows.proba[model].tolist(), strict=True):
            lines.append([row_id, fold, *(f"{value:.9g}" for value in proba)])
    return Output([*COLUMNS, *proba_columns(results.oof.truth.heads)], lines, exact=[0])


def import_probabilities(
    table: Table, oof: Predictions, test: Predictions | None
) -> tuple[Probabilities, Probabilities | None]:
    folds = [canonical(cell) for cell in table["fold"]]

    def read(rows: Predictions) -> tuple[Table, Probabilities]:
        kept = [row for row, fold in enumerate(folds) if (fold == TEST) == (rows is test)]
        part = table.select(kept)
        if len(set(rows.ids)) < len(rows.ids):
            raise AtcError(f"{table.name} cannot be joined, because the recipe's ids repeat.")
        part = part.select(rows_by_id(part, "id", rows.ids).tolist())
        return part, _probabilities(part, rows)

    part, oof_proba = read(oof)
    # Folds may be numbered differently, so long as they hold the same rows.
    ours: dict[str, int] = {}
    theirs: dict[int, str] = {}
    for row, (name, fold) in enumerate(zip(map(canonical, part["fold"]), oof.folds.tolist(), strict=True)):
        if ours.setdefault(name, fold) != fold or theirs.setdefault(fold, name) != name:
            raise part.error(
                row,
                f'its folds differ from this run\'s (id "{oof.ids[row]}" is in fold {name} there and {fold} here), '
                "so stacking it would leak labels. `atc probabilities RUN` gives the folds to train on.",
            )
    return oof_proba, read(test)[1] if test else None


def _probabilities(table: Table, rows: Predictions) -> Probabilities:
    heads = rows.truth.heads
    names = proba_columns(heads)
    proba = np.empty((len(table.rows), heads.width), np.float32)
    for head, block in zip(heads, heads.blocks, strict=True):
        # Of two classes, the positive one says it all.
        first = block.start + (head.size == 2 and names[block.start].casefold() not in map(str.casefold, table.columns))
        for column in range(first, block.stop):
            for row, cell in enumerate(table[names[column]]):
                try:
                    proba[row, column] = float(cell.replace(",", "."))
                except ValueError:
                    raise table.error(row, f'{names[column]} is "{cell[:40]}", which is not a number.') from None
        if first > block.start:
            proba[:, block.start] = 1 - proba[:, first]
        valid = (proba[:, block] >= 0).all(1) & (np.abs(proba[:, block].sum(1) - 1) < 0.02)
        if not valid.all():
            raise table.error(int(valid.argmin()), f"the probabilities of {head.name} must lie in 0..1 and sum to 1.")
    return proba

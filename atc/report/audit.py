"""What may be wrong with a run's data, from its out-of-fold predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from atc.data.duplicates import questions
from atc.data.heads import Labels
from atc.data.labels import label_cells
from atc.data.output import Output
from atc.report.runs import Run, largest_cells

WRONG, CONFLICT, DROPPED, OVERLAP, TINY = (
    "likely wrong label",
    "duplicate with another label",
    "dropped by denoising",
    "also in the test table",
    "tiny class",
)
_TINY_CLASS_ROWS = 10
_LEARNABLE_ROWS = 5
# A label is doubted if it gets under a third of its share of the rows, and under a fifth of what another class gets.
_UNDER_SHARE, _UNDER_RIVAL = 3, 5
_SHEET_CHARACTERS = 5000


class Finding(NamedTuple):
    """`row` is a position among the audited rows."""

    kind: str
    row: int
    head: int
    detail: str = ""


class Line(NamedTuple):
    """A finding as the sheet has it. `probability` is what the stack gives the label, out of fold."""

    row: str
    line: str
    id: str
    finding: str
    text: str
    column: str
    label: str
    suggested: str
    probability: str
    detail: str
    corrected: str = ""


class Audit:
    """`places` are the audited rows of the corpus. With a hold-out split, only some of them have predictions."""

    def __init__(self, run: Run) -> None:
        self.run, self._oof, self._heads = run, run.results.oof, run.heads
        self.places, self._labels = run.corpus_rows, self._oof.truth.labels
        # Turns are put in order, and only those with predictions remember where they stood in the table.
        if run.manifest.holdout and not run.manifest.columns.dialogue:
            self.places, self._labels = run.training["rows"], run.training["labels"]
        self._held = np.searchsorted(self.places, run.corpus_rows)
        self._proba = np.full((len(self.places), self._heads.width), np.nan, np.float32)
        self._proba[self._held] = self._oof.proba[run.model("stack")]
        self._belief = self._heads.chosen(self._proba, self._labels.clip(0))
        self._given = label_cells(self._heads, self._labels.clip(0))
        self._column = [head.column or head.name for head in self._heads]
        self._row_at = {place: row for row, place in enumerate(self.places.tolist())}
        self._numbers = self.places + 1
        self._numbers[self._held] = run.row_numbers

    @cached_property
    def findings(self) -> list[Finding]:
        """At most one of a kind for each cell of the table."""
        cells: dict[tuple[str, int, str], Finding] = {}
        for found in (*self._wrong(), *self._conflicts(), *self._dropped, *self._overlaps(), *self._tiny()):
            cells.setdefault((found.kind, found.row, self._column[found.head]), found)
        return list(cells.values())

    @property
    def counts(self) -> Counter[str]:
        """Rows for each kind of finding."""
        return Counter(kind for kind, _ in dict.fromkeys(finding[:2] for finding in self.findings))

    @cached_property
    def _suggested(self) -> Labels:
        """The labels, with another class where the text speaks against the given one.

        A model that has learned nothing gives each class its share of the rows, so it doubts no label, however rare.
        """
        suggested = self._labels.copy()
        for head, (block, labels) in enumerate(zip(self._heads.blocks, self._labels.T, strict=True)):
            proba, belief, known = self._proba[:, block], self._belief[:, head], labels >= 0
            alike = np.bincount(labels[known], minlength=proba.shape[1])[labels]
            unlikely = (_UNDER_SHARE * belief * known.sum() < alike) & (_UNDER_RIVAL * belief < proba.max(1))
            rows = known & unlikely & (alike >= _LEARNABLE_ROWS)
            suggested[rows, head] = proba[rows].argmax(1)
        return suggested

    def _wrong(self) -> Iterator[Finding]:
        cells = np.argwhere(self._suggested != self._labels)
        for row, head in cells[np.argsort(self._belief[tuple(cells.T)], kind="stable")].tolist():
            verb, (absent, present, *_) = "has" if self._labels[row, head] else "lacks", self._heads[head].classes
            yield Finding(WRONG, row, head, "" if absent else f'{verb} "{present}"')

    def _conflicts(self) -> Iterator[Finding]:
        copies, asked = defaultdict(list), questions(self.run.corpus)
        for place, row in self._row_at.items():
            copies[asked[place]].append(row)
        firsts = [(self._given[column], own[0]) for column, own in self._heads.columns.items()]
        for rows in (rows for rows in copies.values() if len(rows) > 1):
            for given, head in firsts:
                known = [row for row in rows if self._labels[row, head] >= 0]
                examples = {given[row]: row for row in known[::-1]}
                for row in known if len(examples) > 1 else ():
                    label, other = next(item for item in examples.items() if item[0] != given[row])
                    yield Finding(CONFLICT, row, head, f'row {self._numbers[other]} has "{label}"')

    @cached_property
    def _dropped(self) -> list[Finding]:
        """A label that a model left out of its loss in at least half the fits that did not hold its row out."""
        dropped = []
        for record in (record for record in self.run.manifest.models if record.status == "ok"):
            reports = self.run.reports(record)
            folds = [fold for report in reports for fold in report.folds]
            # Of each seed's fits, one holds the row out; with a single split, none does.
            chances = len(folds) * max(1, len(set(folds)) - 1) // max(1, len(set(folds)))
            votes = Counter(cell for report in reports for cell in report.doubted)
            cells = [
                (count, self._row_at[place], head)
                for (place, head), count in votes.items()
                if place in self._row_at and 2 * count >= chances
            ]
            belief = np.nan_to_num(self._belief, nan=1)
            for count, row, head in sorted(cells, key=lambda cell: (-cell[0], belief[cell[1:]])):
                which = f'"{self._heads[head].classes[1]}", by ' * bool(self._heads[head].column)
                dropped.append(Finding(DROPPED, row, head, f"{which}{record.name}, in {count} of {chances} fits"))
        return dropped

    @property
    def dropped_classes(self) -> list[tuple[int, int, int, int]]:
        """Head, class, dropped labels and all labels, where denoising dropped most of them; the largest first."""
        cells = {(found.row, found.head) for found in self._dropped}
        counts = Counter((head, int(self._labels[row, head])) for row, head in sorted(cells))
        classes = [(*key, n, int((self._labels[:, key[0]] == key[1]).sum())) for key, n in counts.most_common()]
        return [(head, label, n, total) for head, label, n, total in classes if 2 * n > total]

    def _overlaps(self) -> Iterator[Finding]:
        test = self.run.results.test
        if test and test.rows is not None and test.positions is not None:
            for place, position in sorted(zip(test.rows.tolist(), test.positions.tolist(), strict=True)):
                if (row := self._row_at.get(place)) is not None:
                    yield Finding(OVERLAP, row, int((self._labels[row] >= 0).argmax()), f"test row {position + 1}")

    @cached_property
    def tiny_classes(self) -> list[tuple[int, int, int]]:
        """Head, class and rows."""
        tiny = []
        for index, (head, labels) in enumerate(zip(self._heads, self._labels.T, strict=True)):
            counts = np.bincount(labels[labels >= 0], minlength=head.size).tolist()
            few = min(_TINY_CLASS_ROWS, sum(counts) / head.size / 2)
            tiny += [(index, label, n) for label, n in enumerate(counts) if head.classes[label] and 0 < n < few]
        return tiny

    def _tiny(self) -> Iterator[Finding]:
        for head, label, count in self.tiny_classes:
            for row in np.flatnonzero(self._labels[:, head] == label).tolist():
                yield Finding(TINY, row, head, f'rows of "{self._heads[head].classes[label]}": {count}')

    def confused(self, count: int) -> list[tuple[int, str, str, str]]:
        """Rows, column and two classes, counted both ways. Of joined labels: one missed, beside one wrongly given."""
        pairs, truth, predicted = [], self._oof.truth, self._oof.predicted["stack"]
        for column, own in self._heads.columns.items():
            if self._heads[own[0]].column:
                names, true, given = [self._heads[n].classes[1] for n in own], truth.labels[:, own], predicted[:, own]
                counts = ((true == 1) & (given == 0)).T.astype(np.float32) @ ((true == 0) & (given == 1))
            else:
                names, counts = list(self._heads[own[0]].classes), truth.confusion(own[0], predicted).counts
            both = np.triu(counts + counts.T, 1)
            pairs += [(int(both[a, b]), column, names[a], names[b]) for a, b in largest_cells(both, count)]
        return sorted(pairs, key=lambda pair: -pair[0])[:count]

    def _likeliest(self, row: int, column: str) -> str:
        """Of the labels that a column joins."""
        blocks = self._heads.blocks
        head = max(self._heads.columns[column], key=lambda head: self._proba[row, blocks[head].start + 1])
        return self._heads[head].classes[1]

    @cached_property
    def lines(self) -> list[Line]:
        suggested, oof, lines = label_cells(self._heads, self._suggested.clip(0)), self._oof, []
        held = {row: position for position, row in enumerate(self._held.tolist())}
        for kind, row, head, detail in self.findings:
            column, at = self._column[head], held.get(row)
            label, other = self._given[column][row], suggested[column][row]
            if label and not other and self._heads[head].column:
                other = self._likeliest(row, column)
            line = Line(
                row=str(self._numbers[row]),
                line="" if at is None or oof.lines is None else str(oof.lines[at]),
                id="" if at is None or not self.run.manifest.columns.id else oof.ids[at],
                finding=kind,
                text=self.run.text(self.places[row], _SHEET_CHARACTERS),
                column=column,
                label=label,
                suggested=other * (other != label),
                probability="" if at is None else f"{self._belief[row, head]:.6f}",
                detail=detail,
            )
            lines.append(line)
        return lines

    def worksheet(self) -> Output:
        return Output(list(Line._fields), self.lines, exact=[*map(Line._fields.index, ("id", "label", "suggested"))])

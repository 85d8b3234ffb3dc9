"""What may be wrong with a run's data, from its out-of-fold predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, SupportsInt

import numpy as np

from atc.data.duplicates import questions
from atc.data.labels import label_cells
from atc.data.output import Output
from atc.report.runs import Run
from atc.report.sheet import Sheet, number

TINY_CLASS_ROWS = 10
WRONG, CONFLICT, DROPPED, OVERLAP, TINY = (
    "likely wrong label",
    "duplicate with another label",
    "dropped by denoising",
    "also in the test table",
    "tiny class",
)
_MOST_BELIEF = 0.25
_SHOWN_ROWS = 10


class Finding(NamedTuple):
    """`row` is a position among the out-of-fold rows. `belief` is the stack's probability of the given label."""

    kind: str
    row: int
    column: str
    belief: float
    detail: str = ""


class Audit:
    def __init__(self, run: Run) -> None:
        self._run, self._oof, self._heads = run, run.results.oof, run.heads
        self._labels, self._proba = self._oof.truth.labels, self._oof.proba[run.model("stack")]
        self._belief = self._heads.chosen(self._proba, self._labels.clip(0))
        self._suggested = self._labels.clip(0)
        self._given = label_cells(self._heads, self._suggested)
        self._column = [head.column or head.name for head in self._heads]
        self._first_head = {column: own[0] for column, own in self._heads.columns.items()}
        found = (*self._wrong(), *self._conflicts(), *self._dropped(), *self._overlaps(), *self._tiny())
        self.findings = list({finding[:3]: finding for finding in found[::-1]}.values())[::-1]

    def _finding(self, kind: str, row: SupportsInt, head: int, detail: str = "") -> Finding:
        return Finding(kind, int(row), self._column[head], float(self._belief[int(row), head]), detail)

    def _wrong(self) -> list[Finding]:
        """Confident learning: another class is as likely here as it is, on average, for the rows that do have it."""
        found = []
        for head, (block, labels) in enumerate(zip(self._heads.blocks, self._labels.T, strict=True)):
            proba, known = self._proba[:, block], labels >= 0
            counts = np.bincount(labels[known], minlength=proba.shape[1])
            usual = np.bincount(labels[known], self._belief[known, head], proba.shape[1]) / counts.clip(1)
            rival = proba.argmax(1)
            sure = (proba.max(1) >= usual[rival].clip(0.5)) & (self._belief[:, head] < _MOST_BELIEF)
            # The models never had a chance to learn a class of a few rows.
            rows = np.flatnonzero(known & sure & (counts[labels] >= TINY_CLASS_ROWS // 2))
            self._suggested[rows, head] = rival[rows]
            found += [self._finding(WRONG, row, head) for row in rows]
        return sorted(found, key=lambda finding: finding.belief)

    def _conflicts(self) -> Iterator[Finding]:
        copies, asked = defaultdict(list), questions(self._run.corpus)
        for row, place in enumerate(self._run.corpus_rows.tolist()):
            copies[asked[place]].append(row)
        for rows in (rows for rows in copies.values() if len(rows) > 1):
            for column, head in self._first_head.items():
                known = [row for row in rows if self._labels[row, head] >= 0]
                firsts = {self._given[column][row]: row for row in known[::-1]}
                for row in known if len(firsts) > 1 else ():
                    label, other = next(item for item in firsts.items() if item[0] != self._given[column][row])
                    yield self._finding(CONFLICT, row, head, f'row {self._number(other)} has "{label}"')

    def _dropped(self) -> Iterator[Finding]:
        """A label that at least half the fits of a model left out of their loss."""
        position = {place: row for row, place in enumerate(self._run.corpus_rows.tolist())}
        for record in self._run.manifest.models:
            reports = self._run.reports(record)
            fits = sum(len(report.folds) for report in reports)
            for (place, head), count in Counter(cell for report in reports for cell in report.doubted).most_common():
                if place in position and 2 * count >= fits - 1:
                    yield self._finding(DROPPED, position[place], head, f"{record.name}, in {count} of {fits} fits")

    def _overlaps(self) -> Iterator[Finding]:
        test = self._run.results.test
        if test and test.rows is not None and test.positions is not None:
            twins = dict(zip(test.rows.tolist(), test.positions.tolist(), strict=True))
            for row, place in enumerate(self._run.corpus_rows.tolist()):
                if place in twins:
                    yield self._finding(OVERLAP, row, 0, f"test row {twins[place] + 1}")

    @cached_property
    def _tiny_classes(self) -> list[tuple[int, int, int]]:
        """Head, class and rows."""
        return [
            (index, label, int(count))
            for index, (head, labels) in enumerate(zip(self._heads, self._labels.T, strict=True))
            for label, count in enumerate(np.bincount(labels[labels >= 0], minlength=head.size))
            if head.classes[label] and 0 < count < min(TINY_CLASS_ROWS, len(labels) / head.size / 2)
        ]

    def _tiny(self) -> Iterator[Finding]:
        for head, label, count in self._tiny_classes:
            for row in np.flatnonzero(self._labels[:, head] == label):
                yield self._finding(TINY, row, head, f'rows of "{self._heads[head].classes[label]}": {count}')

    def _number(self, row: int) -> int:
        """Rows count from 1, under the header."""
        positions = self._oof.positions
        return int(self._run.corpus_rows[row] if positions is None else positions[row]) + 1

    @property
    def counts(self) -> dict[str, int]:
        """Rows for each kind of finding."""
        return Counter(kind for kind, _ in dict.fromkeys(finding[:2] for finding in self.findings))

    def worksheet(self) -> Output:
        suggested, lines, rows = label_cells(self._heads, self._suggested), self._oof.lines, []
        for kind, row, column, belief, detail in self.findings:
            known = self._labels[row, self._first_head[column]] >= 0
            label, other = self._given[column][row], suggested[column][row]
            where = [str(self._number(row)), "" if lines is None else str(lines[row])]
            where.append(self._oof.ids[row] if self._run.manifest.columns.id else "")
            answers = [label, other * (other != label), f"{belief:.6f}"] if known else [""] * 3
            rows.append([*where, kind, self._run.text(row), column, *answers, detail, ""])
        columns = ["row", "line", "id", "finding", "text", "column", "label", "suggested", "probability", "detail"]
        return Output([*columns, "corrected"], rows, exact=(2, 6, 7))

    def sheets(self) -> list[Sheet]:
        counts, worksheet = self.counts, self.worksheet().rows
        kinds = [WRONG, CONFLICT, *[DROPPED] * (DROPPED in counts), *[OVERLAP] * bool(self._run.results.test), TINY]
        summary = [[kind, number(counts[kind], ",d")] for kind in kinds]
        sheets = [Sheet(f"{self._run.manifest.name}: {len(self._labels):,} rows", ["finding", "rows"], summary)]
        for kind in (kind for kind in kinds[:-1] if counts[kind]):
            last = ("suggested", 7) if kind == WRONG else ("detail", 9)
            rows = [[row[0], row[4][:80], row[6], row[last[1]]] for row in worksheet if row[3] == kind][:_SHOWN_ROWS]
            sheets.append(Sheet(kind.capitalize(), ["row", "text", "label", last[0]], rows, text_columns=4))
        tiny = [[self._column[h], self._heads[h].classes[n], number(count, "d")] for h, n, count in self._tiny_classes]
        sheets.append(Sheet("Tiny classes", ["column", "class", "rows"], tiny[: 2 * _SHOWN_ROWS], text_columns=2))
        sheets.append(Sheet("Most confused", ["column", "class", "with", "rows"], self._confused(), text_columns=3))
        return [sheet for sheet in sheets if sheet.rows]

    def _confused(self) -> list[list[str]]:
        """Pairs of classes, counted both ways. Of joined labels: one that was missed, beside one wrongly given."""
        pairs, predicted = [], self._oof.predicted["stack"]
        for column, own in self._heads.columns.items():
            if self._heads[own[0]].column:
                names, true, given = [self._heads[n].classes[1] for n in own], self._labels[:, own], predicted[:, own]
                counts = ((true == 1) & (given == 0)).T.astype(np.float32) @ ((true == 0) & (given == 1))
            else:
                names, counts = list(self._heads[own[0]].classes), self._oof.truth.confusion(own[0], predicted).counts
            both = np.triu(counts + counts.T, 1)
            worst = (divmod(int(cell), len(names)) for cell in np.argsort(-both, None, "stable")[:_SHOWN_ROWS])
            pairs += [(int(both[a, b]), column, names[a], names[b]) for a, b in worst if both[a, b]]
        pairs.sort(key=lambda pair: -pair[0])
        return [[*names, number(count, ",d")] for count, *names in pairs[:_SHOWN_ROWS]]

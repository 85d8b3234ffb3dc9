"""An audit in short, and how far a run can be trusted."""

import shlex
from pathlib import Path

import numpy as np
from rich.cells import cell_len, set_cell_size

from atc.ensemble.trust import Trust
from atc.report.audit import CONFLICT, DROPPED, OVERLAP, TINY, WRONG, Audit
from atc.report.runs import Run
from atc.report.sheet import Sheet, number

_SHOWN_ROWS = 10
_SHOWN_WIDTH = 130
# With fewer answers than this, abstaining is of no use, and their precision is mostly chance.
_USEFUL_SHARE = 0.05
# A cutoff that is just right falls a little short on new rows half the time.
_NEAR_POINTS = 1
# How to count one row of each kind, and several.
_COUNTED = {
    WRONG: ("row has a label that may be wrong", "rows have a label that may be wrong"),
    CONFLICT: ("row has a duplicate with another label", "rows have a duplicate with another label"),
    DROPPED: ("row has a label that denoising dropped", "rows have a label that denoising dropped"),
    OVERLAP: ("row is also in the test table", "rows are also in the test table"),
    TINY: ("row is in a tiny class", "rows are in a tiny class"),
}


def advice(run: Run) -> list[str]:
    """What `atc fit` prints under its leaderboard."""
    late = any(record.out_of_time for record in run.manifest.models)
    lines = [*["The same command with a larger --time-budget continues the work."] * late, ""]
    if trust := run.manifest.trust:
        lines += _abstention(trust, "cells" if len(run.heads.columns) > 1 else "rows")
        lines += _calibration(run, trust)
    if counts := Audit(run).counts:
        lines += ["", f"To check the data: atc audit {shlex.quote(str(run.folder.path))}"]
        lines += [f"  {count:,} {_COUNTED[kind][count > 1]}" for kind, count in counts.items()]
    return lines


def _abstention(trust: Trust, what: str) -> list[str]:
    """At 95% precision, or else at the highest below it that is of use."""
    useful = [level for level in trust.abstention if level.percent <= 95 and level.answered >= _USEFUL_SHARE]
    lines = [] if useful and useful[-1].percent == 95 else [f"At 95% precision, almost no {what} are answered."]
    for level in useful[-1:]:
        answered, right = f"{level.answered:.0%} of {what} are answered", level.right or 0
        if 100 * right < level.percent - _NEAR_POINTS:
            lines.append(f"{level.percent}% precision is missed: aiming at it, {answered}, only {right:.1%} correctly.")
        else:
            lines.append(f"At {level.percent}% precision, {answered} ({right:.1%} correctly).")
    return lines


def _calibration(run: Run, trust: Trust) -> list[str]:
    """With many labels a small gap comes easily: whole sets are seldom right, and absent labels nearly always."""
    heads, lines = run.heads, []
    joined = [own for own in heads.columns.values() if heads[own[0]].column]
    if joined:
        labels, predicted = run.results.oof.truth.labels, run.results.oof.predicted["stack"]
        right = np.concatenate([(labels == predicted)[labels[:, own[0]] >= 0][:, own].all(1) for own in joined]).mean()
        lines.append(f"Confidence is the chance that a whole set of labels is right, as {right:.0%} of the sets are.")
        if right < _USEFUL_SHARE:
            return [*lines, "So it says little here: `atc predict --proba` gives each label's probability."]
    elif len(heads) > 1 and all(head.size == 2 for head in heads):
        lines.append("Each label of a row is a cell, so a label that is rightly left out counts as a right answer.")
    return [*lines, f"Confidence is within {100 * trust.calibration_error:.1f} points of accuracy, on average."]


def audit_sheets(audit: Audit, path: Path) -> list[Sheet]:
    """The count of each kind of finding, and its first rows. `path` is the sheet that has them all."""
    run, counts = audit.run, audit.counts
    kinds = [WRONG, CONFLICT, *[DROPPED] * (DROPPED in counts), *[OVERLAP] * bool(run.results.test), TINY]
    notes = ["Rows count from 1, below the header."]
    notes += ["Only held-out rows are checked for wrong labels."] * bool(run.manifest.holdout)
    notes += ["A row counts once here, however many of its labels are listed."] * (len(run.heads.columns) > 1)
    rows = [[kind, number(counts[kind], ",d")] for kind in kinds]
    sheets = [Sheet(f"{run.manifest.name}: {len(audit.places):,} rows", ["finding", "rows"], rows, notes)]
    sheets += [_first_findings(audit, kind, path) for kind in kinds[:-1]]

    def named(column: str, classes: str) -> str:
        return f"{column}: {classes}" if len(run.heads.columns) > 1 else classes

    tiny = sorted(audit.tiny_classes, key=lambda found: found[2])
    rows = [
        [named(run.heads[head].column or run.heads[head].name, run.heads[head].classes[label]), number(count, ",d")]
        for head, label, count in tiny[: 2 * _SHOWN_ROWS]
    ]
    sheets.append(
        Sheet("Tiny classes", ["class", "rows"], rows, _more(len(tiny) - len(rows), path, ("class", "classes")))
    )
    if run.heads.width > 2:
        pairs = audit.confused(_SHOWN_ROWS)
        rows = [[named(column, f"{one} ↔ {other}"), number(count, ",d")] for count, column, one, other in pairs]
        sheets.append(Sheet("Most confused", ["classes", "rows"], rows))
    return [sheet for sheet in sheets if sheet.rows]


def _first_findings(audit: Audit, kind: str, path: Path) -> Sheet:
    """Each text stands below its labels, since long labels would leave it no room beside them."""
    run, rows = audit.run, []
    found = [line for line in audit.lines if line.finding == kind]
    for line in found[:_SHOWN_ROWS]:
        column, label = f"{line.column}: " * (len(run.heads.columns) > 1), line.label or "(none)"
        verdict = f"{label} → {line.suggested}" if kind == WRONG else f"{label} ({line.detail})"
        rows += [[line.row, column + verdict], ["", _shortened(line.text)]]
    # A row may have a finding in each of its label columns.
    notes = _more(len(found) - _SHOWN_ROWS, path, ("label", "labels") if kind != OVERLAP else ("row", "rows"))
    if kind in (WRONG, DROPPED):
        notes.append("A model doubts these, and a weak one also doubts right labels. Read each text.")
    if kind == DROPPED:
        notes += _dropped_classes(audit)
    columns = ["row", "label → suggested" if kind == WRONG else "label"]
    return Sheet(kind.capitalize(), columns, rows, notes, text_columns=2, bold_rows=range(0, len(rows), 2))


def _dropped_classes(audit: Audit) -> list[str]:
    heads, named = audit.run.heads, []
    for index, label, dropped, total in audit.dropped_classes:
        head = heads[index]
        column = f"{head.column or head.name} " * (len(heads.columns) > 1)
        named.append(f"{column}{head.classes[label] or f'not {head.classes[1]}'} ({dropped:,} of {total:,})")
    rest = len(named) - _SHOWN_ROWS
    listed = ", ".join(named[:_SHOWN_ROWS]) + f", and {rest:,} more" * (rest > 0)
    cause = "That is the model's weakness, and no sign of wrong labels: it has not learned"
    return [f"Denoising dropped most labels of some classes. {cause} {listed}."] * bool(named)


def _more(count: int, path: Path, unit: tuple[str, str]) -> list[str]:
    return [f"{path} has {count:,} more {unit[count > 1]}."] * (count > 0)


def _shortened(text: str) -> str:
    """Of a pair, or of a text and its target, both parts stay in sight."""
    parts = " ".join(text.split()).rsplit(" | ", 1)
    width = _SHOWN_WIDTH // len(parts)
    return " | ".join(
        part if cell_len(part) <= width else set_cell_size(part, width - 1).rstrip() + "…" for part in parts
    )

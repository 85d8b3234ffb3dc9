"""An audit in short, and how far a run can be trusted."""

import shlex

from atc.ensemble.trust import Trust
from atc.report.audit import CONFLICT, DROPPED, OVERLAP, TINY, WRONG, Audit
from atc.report.runs import Run
from atc.report.sheet import Sheet, number, shortened

_SHOWN_ROWS = 10
_SHOWN_CHARACTERS = 80
# With fewer answers than this, abstaining is of no use, and their precision is mostly chance.
_USEFUL_SHARE = 0.05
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
    lines = [""]
    if trust := run.manifest.trust:
        lines += _abstention(trust)
        lines.append(f"Confidence is within {100 * trust.calibration_error:.1f} points of accuracy, on average.")
    if counts := Audit(run).counts:
        lines += ["", f"To check the data: atc audit {shlex.quote(str(run.folder.path))}"]
        lines += [f"  {count:,} {_COUNTED[kind][count > 1]}" for kind, count in counts.items()]
    return lines


def _abstention(trust: Trust) -> list[str]:
    """At 95% precision, or else at the highest below it that is of use."""
    useful = [level for level in trust.abstention if level.percent <= 95 and level.answered >= _USEFUL_SHARE]
    lines = [] if useful and useful[-1].percent == 95 else ["At 95% precision, almost no rows are answered."]
    for level in useful[-1:]:
        lines.append(
            f"At {level.percent}% precision, {level.answered:.0%} of rows are answered ({level.right:.1%} correctly)."
        )
    return lines


def audit_sheets(audit: Audit) -> list[Sheet]:
    """The count of each kind of finding, and its first rows."""
    run, counts = audit.run, audit.counts
    kinds = [WRONG, CONFLICT, *[DROPPED] * (DROPPED in counts), *[OVERLAP] * bool(run.results.test), TINY]
    notes = ["Rows count from 1, below the header."]
    notes += ["Only held-out rows are checked for wrong labels."] * bool(run.manifest.holdout)
    rows = [[kind, number(counts[kind], ",d")] for kind in kinds]
    sheets = [Sheet(f"{run.manifest.name}: {len(audit.places):,} rows", ["finding", "rows"], rows, notes)]
    several = len(run.heads.columns) > 1
    for kind in kinds[:-1]:
        columns = ["row", "text", *["column"] * several, "label", "suggested" if kind == WRONG else "detail"]
        found = [line for line in audit.lines if line.finding == kind]
        shown = [line._replace(text=_shortened(line.text)) for line in found[:_SHOWN_ROWS]]
        rows = [[getattr(line, name) for name in columns] for line in shown]
        notes = [f"The sheet has {len(found) - len(shown):,} more."] * (len(found) > len(shown))
        sheets.append(Sheet(kind.capitalize(), columns, rows, notes, text_columns=len(columns)))

    def counted(title: str, columns: list[str], cells: list[tuple[int, *tuple[str, ...]]]) -> Sheet:
        skipped = int(not several)
        rows = [[*names[skipped:], number(count, ",d")] for count, *names in cells]
        return Sheet(title, [*columns[skipped:], "rows"], rows, text_columns=len(columns) - skipped)

    tiny = [(n, run.heads[h].column or run.heads[h].name, run.heads[h].classes[c]) for h, c, n in audit.tiny_classes]
    sheets.append(counted("Tiny classes", ["column", "class"], [*sorted(tiny)[: 2 * _SHOWN_ROWS]]))
    if run.heads.width > 2:
        sheets.append(counted("Most confused", ["column", "class", "with"], [*audit.confused(_SHOWN_ROWS)]))
    return [sheet for sheet in sheets if sheet.rows]


def _shortened(text: str) -> str:
    """Of a pair, or of a text and its target, both parts stay in sight."""
    parts = text.rsplit(" | ", 1)
    return " | ".join(shortened(part, _SHOWN_CHARACTERS // len(parts)) for part in parts)

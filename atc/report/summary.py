"""A few lines on how far a run can be trusted, and on its data."""

from atc.report.audit import Audit
from atc.report.runs import Run


def advice(run: Run) -> list[str]:
    lines = [""]
    if trust := run.manifest.trust:
        level = next(level for level in trust.abstention if level.percent == 95)
        reached = "" if level.right is None else f" ({level.right:.1%} of them rightly, out of fold)"
        lines.append(f"At 95% precision, {level.answered:.0%} of rows are answered{reached}.")
        lines.append(f"Confidence is off by {100 * trust.calibration_error:.1f} points on average.")
    if counts := Audit(run).counts:
        found = "; ".join(f"{kind}: {count:,}" for kind, count in counts.items())
        lines.append(f"Rows to check with `atc audit {run.folder.path}`. {found.capitalize()}.")
    return lines

from pathlib import Path
from typing import Annotated

import typer

from atc.cli import options


def audit(
    run: options.RunPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The sheet, CSV or .xlsx; else RUN/audit.csv.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find faults in a run's training data.

    Lists likely wrong labels, conflicting duplicates, test overlap, tiny classes, confused pairs and the labels that
    denoising dropped, and writes a sheet to correct.
    """
    from atc.cli.output import AUDIT, check_output, corrections_error, write_output
    from atc.report.audit import Audit
    from atc.report.corrections import may_hold_corrections
    from atc.report.runs import Run
    from atc.report.summary import audit_sheets

    finished, path = Run(run), output or run / AUDIT
    writes = bool(output or not as_json)
    check_output(path if writes else None, finished.folder, own=AUDIT)
    found = Audit(finished)
    kept = writes and may_hold_corrections(path)
    # The sheet goes first, since a reader such as `head` may close the pipe.
    if writes and not kept:
        write_output(found.worksheet(), path)
    if as_json:
        options.print_json([line._asdict() for line in found.lines])
    else:
        options.print_sheets(audit_sheets(found, path))
    if kept:
        raise corrections_error(path)

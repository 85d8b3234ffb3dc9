import sys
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
    """List likely wrong labels, conflicting duplicates, test overlap, tiny classes and confused pairs."""
    from atc.cli.output import check_output, has_corrections, write_output
    from atc.report.audit import Audit
    from atc.report.runs import Run

    finished = Run(run)
    check_output(output, finished.folder)
    found = Audit(finished)
    sheet = found.worksheet()
    if as_json:
        options.print_json([dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows])
    else:
        options.print_sheets(found.sheets())
    if output or not as_json:
        path = output or run / "audit.csv"
        if has_corrections(path):
            print(f"{path} holds corrections, so it stays as it is. Name another file with -o.", file=sys.stderr)
        else:
            write_output(sheet, path)

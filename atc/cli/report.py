from pathlib import Path
from typing import Annotated

import typer

from atc.cli.options import Plugins, RunPath
from atc.errors import AtcError


def report(
    run: RunPath,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else RUN/report.html.")] = None,
    plugins: Plugins = None,
) -> None:
    """Write a run's results as one offline HTML file."""
    from atc.cli.output import REPORT, check_output, write_output
    from atc.report.page import report_page
    from atc.report.runs import Run

    if output and output.suffix.lower() in (".csv", ".xlsx"):
        raise AtcError(f"The report is HTML, so it cannot be {output.name}. For tables, see `atc leaderboard --csv`.")
    finished = Run(run, plugins or ())
    finished.folder.refuse_bundle()
    check_output(output, finished.folder, own=REPORT)
    write_output(report_page(finished), output or run / REPORT)

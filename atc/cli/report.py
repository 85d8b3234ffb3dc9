from pathlib import Path
from typing import Annotated

import typer

from atc.cli.options import Plugins, RunPath, check_output, write_output


def report(
    run: RunPath,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else RUN/report.html.")] = None,
    plugins: Plugins = None,
) -> None:
    """Write a run's leaderboard, curves and worst errors as one offline HTML file."""
    from atc.report.page import report_page
    from atc.report.runs import Run

    check_output(output)
    write_output(report_page(Run(run, plugins or ())), output or run / "report.html")

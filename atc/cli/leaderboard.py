import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from atc.cli.options import Json, Plugins, print_json, print_sheets
from atc.errors import AtcError, suggest
from atc.plugin.listing import names

_START_SECONDS = 20
_VIEWS = (
    "folds, classes, heads, confusion, thresholds, abstention, params, trials, importance, correlation, windows "
    "or keywords"
)


def leaderboard(
    paths: Annotated[list[Path], typer.Argument(metavar="RUN...", help="One run folder, or several to compare.")],
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Rank by this metric; further ones add columns.")
    ] = None,
    sort: Annotated[
        str, typer.Option(help="oof, test, seconds, speed, size, weight, loss, model or a metric.")
    ] = "oof",
    show: Annotated[str | None, typer.Option(metavar="VIEW", help=f"Details: {_VIEWS}.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model whose details to show.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Follow a run in progress until it ends.")] = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    plugins: Plugins = None,
) -> None:
    """Show a run's leaderboard or its details, or compare runs."""
    from atc.report.comparison import compare
    from atc.report.leaderboard import flattened, leaderboard_rows, leaderboard_sheet
    from atc.report.runs import Run
    from atc.report.sheet import records_csv
    from atc.report.views import VIEWS

    if as_json + as_csv + as_markdown > 1:
        raise AtcError("Choose one of --json, --csv and --markdown.")
    if show is not None and show.lower() not in VIEWS:
        raise AtcError(f'There is no view "{show}".\n{suggest(show, VIEWS, "Views")}')
    if model and not show:
        raise AtcError("--model chooses whose details to show; add --show VIEW.")
    for path in paths:
        _follow(path, to_the_end=watch)
    runs = [Run(path, plugins or ()) for path in paths]
    metrics = names(",".join(metric or ())) or []
    if show:
        sheets = []
        for run in runs:
            for sheet in VIEWS[show.lower()](run, model, metrics[0] if metrics else None):
                sheet.title = f"{run.folder.path}, " * (len(runs) > 1) + sheet.title
                sheet.notes += filter(None, [run.manifest.note])
                sheets.append(sheet)
        rows = [{"title": sheet.title, "rows": sheet.records()} for sheet in sheets]
        flat = [{"table": sheet.title, **record} for sheet in sheets for record in sheet.records()]
    elif len(runs) == 1:
        rows = leaderboard_rows(runs[0], metrics, sort)
        sheets, flat = [leaderboard_sheet(runs[0], rows)], flattened(rows)
    else:
        rows, sheets = compare(runs, metrics, sort)
        flat = flattened(rows)
        if len({row["compared_with"] for row in rows}) > 1 and (as_json or as_csv):
            print("These runs differ in data, folds or metric; see compared_with in each row.", file=sys.stderr)
    if as_json:
        print_json(rows)
    elif as_csv:
        print(records_csv(flat), end="")
    elif as_markdown:
        print("\n".join(sheet.markdown() for sheet in sheets), end="")
    else:
        print_sheets(sheets)


def _follow(path: Path, *, to_the_end: bool) -> None:
    from atc.run.folder import RunFolder

    folder = RunFolder(path)
    # A run that was started a moment ago is still reading its tables.
    patience = time.monotonic() + (_START_SECONDS if to_the_end and not (folder / "run.json").exists() else 0)
    while time.monotonic() < patience and not folder.in_progress and not (folder / "run.json").exists():
        time.sleep(0.2)
    if not folder.in_progress:
        return
    from rich.console import Console

    from atc.report.progress import Progress, status_view
    from atc.run.status import Status

    with Progress() as progress:
        while folder.in_progress:
            with suppress(FileNotFoundError):
                status = Status.model_validate_json((folder / "status.json").read_bytes())
                if not to_the_end:
                    Console(stderr=True).print(status_view(status))
                    progress.note(f"{path} is in progress; --watch follows it.")
                    if not (folder / "run.json").exists():
                        raise typer.Exit
                    progress.note("Its last finished leaderboard:")
                    return
                progress.show(status)
            time.sleep(0.5)

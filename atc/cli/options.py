"""Arguments that several commands take, and how results reach the user."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from atc.report.sheet import Sheet


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name.lower()):
        raise typer.BadParameter("choose auto, cpu, cuda, cuda:N or mps")
    return name.lower()


RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
ModelPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a bundle.")]
TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="CSV, Excel, JSON, Parquet, fastText lines, or a folder for each class.")
]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", metavar="FILE", help="Run this plugin file.")]
AddedPlugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="Add a plugin file's models.")
]
Models = Annotated[str | None, typer.Option(metavar="A,B", help="Train these models only.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; else runs/<name>.")]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="Processes; else one a core, up to 8.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")]
Device = Annotated[str, typer.Option(callback=_device, help="auto, cpu, cuda or mps.")]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="A row of the leaderboard.")]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="CSV or .xlsx; else standard output.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The table's encoding; else detected.")]
SheetName = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of a workbook.")]
Member = Annotated[str | None, typer.Option(metavar="NAME", help="The table's name inside a zip file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def print_sheets(sheets: Sequence["Sheet"]) -> None:
    from rich.console import Console

    console = Console()
    for number, sheet in enumerate(sheets):
        if number:
            console.print()
        sheet.print(console)


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, indent=1))

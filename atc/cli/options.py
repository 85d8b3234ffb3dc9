"""Arguments that several commands take, and how results reach the user."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from atc.errors import AtcError

if TYPE_CHECKING:
    from atc.report.sheet import Sheet


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name.lower()):
        raise typer.BadParameter("choose auto, cpu, cuda, cuda:N or mps")
    return name.lower()


RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, TSV, JSON Lines or a workbook; may be zipped.")]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", metavar="FILE", help="Run this plugin file.")]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="Processes; else one a core, up to 8.")]
Device = Annotated[str, typer.Option(callback=_device, help="auto, cpu, cuda or mps.")]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="A row of the leaderboard.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else standard output.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The table's encoding; else detected.")]
SheetName = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of a workbook.")]
Member = Annotated[str | None, typer.Option(metavar="NAME", help="The table's name inside a zip file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse early what could not be written, or would destroy an input."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise AtcError(f"Cannot write {path}: name a file in a folder that exists.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise AtcError(f"{path} is also the input. Choose another file, so that nothing is lost.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv", ".json", ".jsonl", ".zip"):
        raise AtcError(f"atc does not write {path.suffix} files here. Tables are CSV, and reports HTML.")


def write_output(text: str, path: Path | None) -> None:
    from atc.plugin.state import write_file
    from atc.report.sheet import printable

    if path is None:
        sys.stdout.write("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
    elif path.exists() and not path.is_file():
        path.write_text(text, "utf-8")
    else:
        write_file(path.resolve(), text)
        print(f"Wrote {path}", file=sys.stderr)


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

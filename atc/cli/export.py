from pathlib import Path
from typing import Annotated

import typer

from atc.cli import options
from atc.cli.termination import exit_on_sigterm
from atc.errors import AtcError


def export(
    run: options.RunPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the bundle.")],
    max_latency: Annotated[str | None, typer.Option(metavar="20ms", help="The most time for one row.")] = None,
    max_size: Annotated[str | None, typer.Option(metavar="200MB", help="The most that it may take on disk.")] = None,
    prune: Annotated[bool, typer.Option(help="Leave out members that add nothing out of fold.")] = True,
    distill: Annotated[bool, typer.Option("--distill", help="Teach one small student the stack's answers.")] = False,
    student: Annotated[
        str | None, typer.Option(metavar="NAME", help="Distil into `ngram` (the default), `encoder` or a plugin's.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="More rows for the stack to teach the student with.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a parameter of the student.")
    ] = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Distil into an encoder, and write it as ONNX too.")] = False,
    test: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Labelled rows to score on; else the run's test rows.")
    ] = None,
    as_json: options.Json = False,
    plugins: options.Plugins = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
) -> None:
    """Write a run as a self-contained bundle, pruned or distilled, and state the cost."""
    from atc.export import exporter
    from atc.export.distillation import Lesson
    from atc.export.limits import Limits
    from atc.export.relay import relayed
    from atc.export.source import Source
    from atc.recipe.load import parse_setting
    from atc.report.progress import Progress

    limits, lesson = Limits.parse(max_latency, max_size), None
    if distill or student or onnx:
        if not prune:
            raise AtcError("A student has no members to keep, so leave out --no-prune.")
        params = {key: value for setting in settings or () for key, value in parse_setting(setting).items()}
        lesson = Lesson(student or ("encoder" if onnx else "ngram"), params, unlabelled or (), onnx)
    elif unlabelled or settings:
        raise AtcError(f"{'--unlabelled' if unlabelled else '--set'} is for a student, so add --distill.")
    source = Source(run, plugins or (), workers, device)
    exit_on_sigterm()
    with Progress() as progress, relayed(progress):
        costs = exporter.export(source, output, limits, lesson, test, progress.note, prune=prune)
        # The notes say what the figures stand for, and JSON has no place for them.
        progress.note("\n".join([f"Wrote {output}", *(costs.notes if as_json else ())]))
    if as_json:
        options.print_json(costs.records())
    else:
        options.print_sheets([costs])

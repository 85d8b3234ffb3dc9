from dataclasses import replace
from typing import Annotated

import typer

from atc.cli import options
from atc.errors import AtcError


def explain(
    run: options.ModelPath,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text to predict.")],
    pair: Annotated[str | None, typer.Option(metavar="TEXT", help="The second text, for a run on pairs.")] = None,
    target: Annotated[str | None, typer.Option(metavar="TERM", help="The term, for a run on targets.")] = None,
    parse: Annotated[str | None, typer.Option(metavar="HEADS", help="Its parse, as in the training table.")] = None,
    speaker: Annotated[str, typer.Option(metavar="NAME", help="Who says it, for a run on dialogues.")] = "",
    head: Annotated[str | None, typer.Option(metavar="NAME", help="Only this aspect or label.")] = None,
    model: options.ModelName = "stack",
    occlude: Annotated[bool, typer.Option("--occlude", help="Hide words in turn, whatever the model.")] = False,
    as_json: options.Json = False,
    plugins: options.Plugins = None,
    device: options.Device = "auto",
) -> None:
    """Show the words behind a prediction."""
    from rich.console import Console

    from atc.data.readers.typed import record_table
    from atc.deploy import explanation
    from atc.deploy.inputs import as_dialogue
    from atc.deploy.predictor import Predictor
    from atc.report import explanations
    from atc.report.runs import Run

    predictor = Predictor(run, model, plugins or (), device=device)
    columns, heads = predictor.manifest.columns, predictor.heads
    row = dict.fromkeys(columns.text, "") | {columns.text[0]: text}
    for role, given in (("pair", pair), ("target", target), ("parse", parse), ("speaker", speaker or None)):
        if column := getattr(columns, role):
            if given is None and role in ("pair", "target"):
                raise AtcError(f'This run also reads "{column}". Give it with --{role}.')
            row |= {} if given is None else {column: given}
        elif given is not None:
            raise AtcError(f"This run reads no {role}, so leave out --{role}.")
    table = replace(as_dialogue(record_table("the text", [row]), columns), from_arguments=True)
    found = explanation.explain(predictor, predictor.dataset(table).corpus, occlude=occlude)
    shown = explanations.shown_heads(heads, found, head)
    if as_json:
        options.print_json(explanations.records(heads, found, shown))
    else:
        console = Console()
        coloured = bool(console.color_system) and not console.no_color
        finished = Run(run)
        names = predictor.manifest.members if model == "stack" else [model]
        keywords = {name: finished.keywords(name) for name in names}
        lines = explanations.in_terminal(heads, found, shown, keywords, coloured=coloured)
        console.print(lines, soft_wrap=True)

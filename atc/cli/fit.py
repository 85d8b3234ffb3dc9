from pathlib import Path
from typing import Annotated, Any

import typer

from atc.cli import options
from atc.cli.training import begin, showing_the_result
from atc.plugin.listing import names


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COL", help=meaning)


def fit(
    table: options.TablePath,
    text: Annotated[list[str] | None, _column("The text; several are joined.")] = None,
    pair: Annotated[str | None, _column("A second text to read beside the first.")] = None,
    label: Annotated[list[str] | None, _column("The label; each of several is a target.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="LABEL", help="The positive one of two classes.")] = None,
    separator: Annotated[str | None, typer.Option(metavar="MARK", help="Joins labels in a cell; or `none`.")] = None,
    id_column: Annotated[str | None, typer.Option("--id", metavar="COL", help="Row ids.")] = None,
    group: Annotated[str | None, _column("Rows that share a value stay in one fold.")] = None,
    fold: Annotated[str | None, _column("Your own folds.")] = None,
    dialogue: Annotated[str | None, _column("Rows that share a value are one dialogue.")] = None,
    speaker: Annotated[str | None, _column("Who speaks the turn.")] = None,
    order: Annotated[str | None, _column("Orders the turns.")] = None,
    target: Annotated[str | None, _column("The term in the text that the label is about.")] = None,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Such as en or zh; else detected.")] = None,
    member: options.Member = None,
    sheet: options.SheetName = None,
    encoding: options.Encoding = None,
    header: Annotated[bool | None, typer.Option("--header/--no-header", help="Else detected.")] = None,
    test: Annotated[Path | None, typer.Option(metavar="TABLE", help="Predict it, and score it if labelled.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Else accuracy or macro_f1.")] = None,
    models: options.Models = None,
    plugin: options.AddedPlugins = None,
    time_budget: Annotated[str, typer.Option(metavar="5m", help="From the start to the saved result.")] = "5m",
    out: options.OutFolder = None,
    seed: Annotated[int | None, typer.Option(help="Decides folds, trials and initial weights.")] = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
) -> None:
    """Fit a table without a recipe, inside a time budget. A larger budget continues the work."""
    started = begin(cluster)
    from atc.auto.fitting import Fitting, Request
    from atc.report.progress import Progress
    from atc.run.runner import Options

    columns = {"text": text, "pair": pair, "label": label, "id": id_column, "group": group, "fold": fold}
    request = Request(
        table,
        test,
        columns | {"dialogue": dialogue, "speaker": speaker, "order": order, "target": target},
        {"member": member, "sheet": sheet, "encoding": encoding, "header": header},
        {"positive": positive, "separator": separator, "language": language},
        {"metric": metric, "time_budget": time_budget, "seed": seed},
    )
    progress = Progress()
    how = Options(None, names(models), plugin or (), workers, device, started, cluster=cluster)
    fitting = Fitting(request, out, how, progress)
    with showing_the_result(fitting.folder, advise=True), progress:
        fitting.run()

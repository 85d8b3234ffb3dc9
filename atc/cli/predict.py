from typing import Annotated

import typer

from atc.cli import options
from atc.errors import AtcError


def predict(
    run: options.RunPath,
    table: options.TablePath,
    output: options.OutputFile = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add every class's probability.")] = False,
    submission: Annotated[bool, typer.Option("--submission", help="Write ids and labels only.")] = False,
    precision: Annotated[
        float | None, typer.Option(metavar="95", help="Answer only where this percentage of answers is right.")
    ] = None,
    model: options.ModelName = "stack",
    plugins: options.Plugins = None,
    member: options.Member = None,
    sheet: options.SheetName = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
) -> None:
    """Predict the rows of a table, which needs no labels."""
    from atc.cli.output import check_output, write_output
    from atc.data import labels
    from atc.deploy.predictor import Predictor
    from atc.deploy.tables import with_predictions
    from atc.report.progress import Progress

    if submission and precision is not None:
        raise AtcError("A submission answers every row, so leave out --precision.")
    predictor = Predictor(run, model, plugins or (), workers, device)
    check_output(output, predictor.folder, table)
    cutoffs = None if precision is None else predictor.cutoffs(precision)
    dataset = predictor.read(table, member=member, sheet=sheet, encoding=encoding)
    id_column, order = predictor.manifest.columns.id, dataset.table_order
    ids = dataset.ids(id_column) if submission else []
    with Progress() as progress:
        prediction = predictor.predict(dataset.corpus, progress.predicting(dataset.table, predictor.notices))
        if cutoffs:
            sure = predictor.heads.confidence(prediction.proba, prediction.predicted) >= cutoffs
            what = "rows" if len(cutoffs) == 1 else "cells"
            progress.note(f"Answered {sure.sum():,} of {sure.size:,} {what} ({sure.mean():.0%}); the rest stay empty.")
    if submission:
        result = labels.submission(id_column, [ids[row] for row in order], predictor.heads, prediction.predicted[order])
    else:
        result = with_predictions(predictor, dataset, prediction, proba=proba, cutoffs=cutoffs)
    write_output(result, output)

from typing import Annotated

import typer

from atc.cli import options
from atc.cli.options import check_output, write_output


def predict(
    run: options.RunPath,
    table: options.TablePath,
    output: options.Output = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add every class's probability.")] = False,
    submission: Annotated[bool, typer.Option("--submission", help="Write ids and labels only.")] = False,
    model: options.ModelName = "stack",
    plugins: options.Plugins = None,
    member: options.Member = None,
    sheet: options.SheetName = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
) -> None:
    """Predict the rows of a table, which needs no labels."""
    from atc.data import output as csv_output
    from atc.deploy.predictor import Predictor
    from atc.deploy.tables import with_predictions
    from atc.report.progress import Progress

    check_output(output, table)
    predictor = Predictor(run, model, plugins or ())
    with Progress() as progress:
        dataset = predictor.read(table, progress, member=member, sheet=sheet, encoding=encoding)
        id_column = predictor.manifest.columns.id
        ids = dataset.ids(id_column) if submission else []
        prediction = predictor.predict(dataset.corpus, progress, workers, device)
    if submission:
        order = dataset.table_order
        text = csv_output.submission(
            id_column, [ids[row] for row in order], predictor.heads, prediction.predicted[order]
        )
    else:
        text = with_predictions(dataset, predictor.heads, prediction, proba=proba)
    write_output(text, output)

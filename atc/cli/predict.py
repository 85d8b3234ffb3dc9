import gc
import sys
from collections.abc import Generator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from atc.cli import options
from atc.cli.termination import exit_on_sigterm
from atc.errors import AtcError

if TYPE_CHECKING:
    from atc.data.output import Output
    from atc.deploy.predictor import Predictor
    from atc.deploy.streaming import Stream

_TABLE = "CSV, Excel, JSON, Parquet, a text a line, or a folder of texts; - for standard input."
_OBJECTS_A_COLLECTION = 100_000


def predict(
    run: options.ModelPath,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help=_TABLE)],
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
    """Predict the rows of a table of any size, which needs no labels, with a run or a bundle."""
    from atc.cli.output import STDOUT, check_output, write_output
    from atc.data.output import refuse_large_sheet
    from atc.data.readers.opening import STDIN
    from atc.deploy.predictor import Predictor
    from atc.deploy.streaming import streamed

    if submission and precision is not None:
        raise AtcError("A submission answers every row, so leave out --precision.")
    if submission and proba:
        raise AtcError("A submission holds ids and labels only, so leave out --proba.")
    predictor = Predictor(run, model, plugins or (), workers, device)
    check_output(output, predictor.folder, Path("/dev/stdin") if table == STDIN else table)
    cutoffs = None if precision is None else predictor.cutoffs(precision)
    exit_on_sigterm()
    # Rows hold no cycles, and searching them for some after every 700 takes a third of the time.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    with streamed(table, predictor.manifest.columns, member=member, sheet=sheet, encoding=encoding) as stream:
        if output and output.suffix.lower() == ".xlsx":
            refuse_large_sheet(stream.count or 0, 1)
        # Bars would tear rows that go to the same terminal.
        bars = output not in (None, STDOUT) or not sys.stdout.isatty()
        with closing(_outputs(predictor, stream, submission, proba, cutoffs, bars)) as outputs:
            first = next(outputs)
            write_output(first._replace(rows=chain(first.rows, (r for one in outputs for r in one.rows))), output)


def _outputs(
    predictor: "Predictor", stream: "Stream", submission: bool, proba: bool, cutoffs: list[float] | None, bars: bool
) -> Generator["Output", None, None]:
    """One a batch."""
    from atc.cli.watching import Predicting
    from atc.deploy.tables import as_submission, with_predictions

    answered, announced = 0, stream.notices
    with Predicting(stream.name, stream.described, stream.count, [*announced, *predictor.notices], bars) as progress:
        for batch in stream.batches(predictor.heads.width):
            dataset, before = predictor.dataset(batch), progress.done
            prediction = progress.predict(predictor, dataset.corpus)
            # A model may leave cycles that hold its arrays.
            gc.collect(1)
            if cutoffs:
                answered += (predictor.heads.confidence(prediction.proba, prediction.predicted) >= cutoffs).sum()
            if submission:
                yield as_submission(predictor, dataset, prediction, before)
            else:
                yield with_predictions(predictor, dataset, prediction, proba=proba, cutoffs=cutoffs)
        for notice in stream.notices:
            if notice not in announced:
                progress.note(notice)
        if cutoffs:
            cells, what = progress.done * len(cutoffs), "rows" if len(cutoffs) == 1 else "cells"
            progress.note(f"Answered {answered:,} of {cells:,} {what} ({answered / cells:.0%}); the rest stay empty.")

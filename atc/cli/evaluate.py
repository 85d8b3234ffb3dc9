from pathlib import Path
from typing import Annotated

import typer

from atc.cli import options
from atc.errors import AtcError
from atc.plugin.listing import names

_SHOWN = ("accuracy", "precision", "recall", "f1", "macro_f1", "auc", "log_loss")


def evaluate(
    run: options.ModelPath,
    table: options.TablePath,
    labels: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="The labels, if kept apart; joined on id.")
    ] = None,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show these metrics only.")] = None,
    as_json: options.Json = False,
    model: options.ModelName = "stack",
    plugins: options.Plugins = None,
    member: options.Member = None,
    sheet: options.SheetName = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
) -> None:
    """Score a run or a bundle on a new labelled table."""
    from atc.cli.watching import Predicting
    from atc.data.labels import join_labels, read_labels, unseen_notice
    from atc.data.readers import read_table
    from atc.deploy.predictor import Predictor
    from atc.ensemble.metrics import Truth
    from atc.report.runs import Run
    from atc.report.sheet import Sheet

    predictor, finished = Predictor(run, model, plugins or (), workers, device), Run(run, plugins or ())
    manifest, heads = predictor.manifest, predictor.heads
    metrics = [finished.metric(name) for name in names(",".join(metric or ())) or [manifest.metric, *_SHOWN]]
    dataset = predictor.read(table, member=member, sheet=sheet, encoding=encoding)
    if labels is None:
        answers = read_labels(dataset, heads)
    elif id_column := manifest.columns.id:
        answers = join_labels(dataset, read_table(labels, [id_column, *manifest.columns.label]), id_column, heads)
    else:
        raise AtcError("--labels joins rows by id, but the run's recipe has no data.id.")
    if not (count := int((answers >= 0).any(1).sum())):
        raise AtcError(f"{labels or table} has no labels to score against. `atc predict` needs none.")
    notices = [*dataset.table.notices, *predictor.notices, *unseen_notice(dataset.table, heads, answers)]
    with Predicting(dataset.table.name, dataset.table.described, len(dataset.corpus), notices) as progress:
        prediction = progress.predict(predictor, dataset.corpus)
    truth = Truth(heads, answers, dataset.dialogue)
    scores = {scorer.name: scorer.score(truth, prediction.proba, prediction.predicted) for scorer in metrics}
    if as_json:
        options.print_json({"model": model, "rows": count, **scores})
    else:
        rows = [[name, f"{score:.4f}"] for name, score in scores.items()]
        notes = [*filter(None, [manifest.note])]
        if "accuracy" in scores and len(heads) > 1:
            notes.insert(0, f"accuracy counts each of a row's {len(heads)} labels or targets by itself")
        title = f"{model} on {dataset.table.name}, {count:,} {'row' if count == 1 else 'rows'}"
        options.print_sheets([Sheet(title, ["metric", "score"], rows, notes)])

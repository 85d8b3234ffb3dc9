"""The details behind a leaderboard, each as tables."""

from collections.abc import Callable

import numpy as np

from atc.ensemble.metrics import Metric, Scores, Truth, class_scores
from atc.ensemble.thresholds import threshold_curve
from atc.report.runs import NothingToShow, Run, largest_cells
from atc.report.sheet import Figure, Sheet, number
from atc.report.tuning_views import importance, params, trials, windows

_MAX_MATRIX_CLASSES = 12


def folds(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    scorer = run.metric(metric)
    rows = [[name, *map(number, run.results.oof.fold_scores(scorer, name))] for name in run.models(model)]
    return [Sheet(f"{scorer.name} by fold", ["model", *map(str, range(run.manifest.folds))], rows)]


def heads(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    scorer, oof, names = run.metric(metric), run.results.oof, run.models(model)
    # Alone, a multilabel task's head would count its negative class in these two.
    multilabel = len(run.heads) > 1 and all(head.size == 2 for head in run.heads)
    scorer = run.metric("f1") if multilabel and scorer.name in ("macro_f1", "micro_f1") else scorer
    rows = []
    for index, (head, block) in enumerate(zip(run.heads, run.heads.blocks, strict=True)):
        truth = Truth(type(run.heads)([head]), oof.truth.labels[:, [index]], oof.truth.dialogue)
        scores = [scorer.score(truth, oof.proba[name][:, block], oof.predicted[name][:, [index]]) for name in names]
        rows.append([head.name, number((truth.labels >= 0).sum(), "d"), *map(number, scores)])
    return [Sheet(f"{scorer.name} by head, out of fold", ["head", "rows", *names], rows)]


def _counts(run: Run, model: str) -> list[Scores]:
    oof = run.results.oof
    return [confusion.counts for confusion in oof.truth.confusions(oof.predicted[run.model(model)])]


def _joined(run: Run) -> dict[str, list[int]]:
    """The columns that join labels. One table shows all the heads of each."""
    return {column: own for column, own in run.heads.columns.items() if run.heads[own[0]].column}


def classes(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    rows = []
    for head, counts in zip(run.heads, _counts(run, model or "stack"), strict=True):
        scores = [class_scores(counts, weight) for weight in (0, 1, 0.5)]
        for index, name in enumerate(head.classes):
            label = f"{head.name}: {name}" if len(run.heads.columns) > 1 and not head.column else name
            rows += bool(name) * [
                [label, number(int(counts[index].sum()), "d"), *(number(column[index]) for column in scores)]
            ]
    return [Sheet(f"{model or 'stack'} by class, out of fold", ["class", "rows", "precision", "recall", "f1"], rows)]


def confusion(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    sheets, by_head = [], _counts(run, model or "stack")
    for column, own in _joined(run).items():
        rows = [
            [run.heads[n].classes[1], *(number(int(by_head[n][cell]), "d") for cell in ((1, 1), (1, 0), (0, 1)))]
            for n in own
        ]
        title = f"{model or 'stack'} on {column}, out of fold"
        sheets.append(Sheet(title, ["label", "found", "missed", "wrongly given"], rows))
    for head, counts in zip(run.heads, by_head, strict=True):
        if head.column:
            continue
        title = f"{model or 'stack'} on {head.name}, out of fold"
        cells = zip(*counts.nonzero(), strict=True)
        data = [{"true": head.classes[t], "predicted": head.classes[p], "rows": int(counts[t, p])} for t, p in cells]
        if head.size <= _MAX_MATRIX_CLASSES:
            names = [name or "(empty)" for name in head.classes]
            rows = [
                [name, *(number(int(count), "d") for count in row)] for name, row in zip(names, counts, strict=True)
            ]
            shades = {(t, p + 1): float(counts[t, p] / max(1, counts[t].sum())) for t, p in np.ndindex(counts.shape)}
            sheets.append(Sheet(title, ["true / predicted", *names], rows, shades=shades))
        else:
            np.fill_diagonal(counts, 0)
            rows = [[head.classes[t], head.classes[p], f"{counts[t, p]:.0f}"] for t, p in largest_cells(counts, 25)]
            sheets.append(Sheet(f"{title}: commonest confusions", ["true", "predicted", "rows"], rows, text_columns=2))
        sheets[-1].data = data
    return sheets


def curve(run: Run, model: str, head: int, metric: Metric) -> tuple[Scores, Scores, Scores]:
    """Thresholds of a two-class head, the metric at each, and the confusion counts."""
    oof = run.results.oof
    confusions = oof.truth.confusions(oof.predicted[run.model(model)])
    cuts, confusions[head] = threshold_curve(oof.truth, oof.proba[model], head)
    assert metric.of_confusions
    return cuts, metric.of_confusions(confusions), confusions[head].counts


def curve_metric(run: Run, name: str | None) -> Metric:
    """The metric asked for, unless no threshold affects it."""
    metric = run.metric(name)
    return metric if metric.of_confusions else run.metric("f1")


def label_thresholds(run: Run, model: str) -> list[Sheet]:
    picked, counts, sheets = run.manifest.record(run.model(model)).scores, _counts(run, model), []
    assert picked
    for column, own in _joined(run).items():
        rows = [
            [run.heads[n].classes[1], number(picked.thresholds[n])]
            + [number(class_scores(counts[n], weight)[1]) for weight in (0, 1, 0.5)]
            for n in own
        ]
        sheets.append(
            Sheet(f"{model}: thresholds for {column}", ["label", "threshold", "precision", "recall", "f1"], rows)
        )
    return sheets


def thresholds(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    name, scorer = run.model(model or "stack"), curve_metric(run, metric)
    sheets = label_thresholds(run, name)
    picked = run.manifest.record(name).scores
    for index, head in enumerate(run.heads):
        if head.size == 2 and not head.column and picked:
            cuts, scores, counts = curve(run, name, index, scorer)
            steps = [np.abs(cuts - at).argmin() for at in (picked.thresholds[index], *np.arange(0.05, 1, 0.05))]
            shown = np.unique(steps)
            lengths = 1 + 19 * (scores[shown] - scores[shown].min()) / (np.ptp(scores[shown]) or 1)
            rows = [
                [
                    number(cuts[at]),
                    Figure(
                        "in use" if at == steps[0] else None, "█" * round(length) + " in use" * bool(at == steps[0])
                    ),
                    number(scores[at]),
                    *(number(class_scores(counts[at], weight)[1]) for weight in (0, 1)),
                ]
                for at, length in zip(shown, lengths, strict=True)
            ]
            columns = ["threshold", "curve", scorer.name, "precision", "recall"]
            sheets.append(
                Sheet(f'{name}: threshold for {head.name} "{head.classes[1]}"', columns, rows, text_columns=2)
            )
    if not sheets:
        raise NothingToShow("Only a head of two classes has a threshold, and this run has none.")
    return sheets


def correlation(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    proba = run.results.oof.proba
    names = [name for name in proba if name.partition(":")[0] not in ("stack", "majority")]
    if not names:
        raise NothingToShow("No model of this run finished.")
    # Centred by class, or the classes' base rates would make all models look alike.
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.nan_to_num(np.atleast_2d(np.corrcoef([(proba[n] - proba[n].mean(0)).ravel() for n in names])))
    rows = [
        [f"{n} {name}", *(number(value, ".2f") for value in row)]
        for n, (name, row) in enumerate(zip(names, matrix, strict=True), 1)
    ]
    shades = {(row, column + 1): max(0, matrix[row, column]) for row, column in np.ndindex(matrix.shape)}
    columns = ["model", *(str(n + 1) for n in range(len(names)))]
    data = [
        {"model": name, **dict(zip(names, row, strict=True))} for name, row in zip(names, matrix.tolist(), strict=True)
    ]
    return [Sheet("Correlation of out-of-fold probabilities", columns, rows, shades=shades, data=data)]


def abstention(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    run.folder.refuse_bundle()
    if (trust := run.manifest.trust) is None or model not in (None, "stack"):
        raise NothingToShow("Abstention is measured for the stack only, and not in runs of atc 0.1.0.")
    rows = [
        [number(level.percent / 100, ".0%"), number(level.answered, ".1%"), number(level.right, ".1%")]
        for level in trust.abstention
    ]
    notes = [
        "Each fold is answered above the confidence that reached the precision on the other folds.",
        f"Calibration error: {trust.calibration_error:.3f}",
    ]
    return [Sheet("Abstention, out of fold", ["precision", "answered", "correct"], rows, notes)]


def keywords(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    sheets = []
    for name in [run.model(model)] if model else run.manifest.members:
        if rows := [[head, ", ".join(words)] for head, words in run.keywords(name).items()]:
            sheets.append(Sheet(f"{name}: the keywords of most folds", ["head", "keywords"], rows, text_columns=2))
    if not sheets:
        raise NothingToShow(
            "No model here has keywords. `gcae` and `syntax_attention` find them for aspect categories."
        )
    return sheets


VIEWS: dict[str, Callable[[Run, str | None, str | None], list[Sheet]]] = {
    view.__name__: view
    for view in (
        folds,
        classes,
        heads,
        confusion,
        thresholds,
        abstention,
        params,
        trials,
        importance,
        correlation,
        windows,
        keywords,
    )
}

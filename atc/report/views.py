"""The details behind a leaderboard, each as tables."""

import json
import statistics
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from atc.ensemble.metrics import Metric, Scores, Truth, class_scores
from atc.ensemble.thresholds import threshold_curve
from atc.errors import AtcError
from atc.report.leaderboard import number
from atc.report.runs import Run
from atc.report.sheet import Sheet
from atc.run.manifest import ModelRecord

_MAX_MATRIX_CLASSES = 12


def _models(run: Run, model: str | None) -> list[str]:
    return [run.model(model)] if model else list(run.results.oof.proba)


def folds(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    scorer = run.metric(metric)
    rows = [[name, *map(number, run.results.oof.fold_scores(scorer, name))] for name in _models(run, model)]
    return [Sheet(f"{scorer.name} by fold", ["model", *map(str, range(run.manifest.folds))], rows)]


def heads(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    scorer, oof, names = run.metric(metric), run.results.oof, _models(run, model)
    # Alone, a multilabel task's head would count its negative class in these two.
    multilabel = len(run.heads) > 1 and all(head.size == 2 for head in run.heads)
    scorer = run.metric("f1") if multilabel and scorer.name in ("macro_f1", "micro_f1") else scorer
    rows = []
    for index, (head, block) in enumerate(zip(run.heads, run.heads.blocks, strict=True)):
        truth = Truth(type(run.heads)([head]), oof.truth.labels[:, [index]], oof.truth.dialogue)
        scores = [scorer.score(truth, oof.proba[name][:, block], oof.predicted[name][:, [index]]) for name in names]
        rows.append([head.name, str((truth.labels >= 0).sum()), *map(number, scores)])
    return [Sheet(f"{scorer.name} by head, out of fold", ["head", "rows", *names], rows)]


def _counts(run: Run, model: str) -> list[Scores]:
    oof = run.results.oof
    return [confusion.counts for confusion in oof.truth.confusions(oof.predicted[run.model(model)])]


def classes(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    rows = []
    for head, counts in zip(run.heads, _counts(run, model or "stack"), strict=True):
        scores = [class_scores(counts, weight) for weight in (0, 1, 0.5)]
        for index, name in enumerate(head.classes):
            label = f"{head.name}: {name}" if len(run.heads) > 1 else name
            rows.append([label, f"{counts[index].sum():.0f}", *(number(column[index]) for column in scores)])
    return [Sheet(f"{model or 'stack'} by class, out of fold", ["class", "rows", "precision", "recall", "f1"], rows)]


def confusion(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    sheets = []
    for head, counts in zip(run.heads, _counts(run, model or "stack"), strict=True):
        title = f"{model or 'stack'} on {head.name}, out of fold"
        if head.size <= _MAX_MATRIX_CLASSES:
            rows = [[name, *(f"{count:.0f}" for count in row)] for name, row in zip(head.classes, counts, strict=True)]
            shades = {(t, p + 1): float(counts[t, p] / max(1, counts[t].sum())) for t, p in np.ndindex(counts.shape)}
            sheets.append(Sheet(title, ["true / predicted", *head.classes], rows, shades=shades))
        else:
            np.fill_diagonal(counts, 0)
            worst = (divmod(int(cell), head.size) for cell in np.argsort(-counts, None, "stable")[:25])
            rows = [[head.classes[t], head.classes[p], f"{counts[t, p]:.0f}"] for t, p in worst if counts[t, p]]
            sheets.append(Sheet(f"{title}: commonest confusions", ["true", "predicted", "rows"], rows, text_columns=2))
    return sheets


def curve(run: Run, model: str, head: int, metric: Metric) -> tuple[Scores, Scores, Scores]:
    """Thresholds of a two-class head, the metric at each, and the confusion counts."""
    oof = run.results.oof
    others = oof.truth.confusions(oof.predicted[run.model(model)])
    cuts, scores, tables = threshold_curve(metric, oof.truth, oof.proba[model], head, others)
    return cuts, scores, tables.counts


def curve_metric(run: Run, name: str | None) -> Metric:
    """The metric asked for, unless no threshold affects it."""
    metric = run.metric(name)
    return metric if metric.of_confusions else run.metric("f1")


def thresholds(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    name, scorer, sheets = run.model(model or "stack"), curve_metric(run, metric), []
    picked = run.manifest.record(name).scores
    for index, head in enumerate(run.heads):
        if head.size == 2 and picked:
            cuts, scores, counts = curve(run, name, index, scorer)
            steps = [np.abs(cuts - at).argmin() for at in (picked.thresholds[index], *np.arange(0.05, 1, 0.05))]
            shown = np.unique(steps)
            lengths = 1 + 19 * (scores[shown] - scores[shown].min()) / (np.ptp(scores[shown]) or 1)
            rows = [
                [
                    number(cuts[at]),
                    "█" * round(length) + (" in use" if at == steps[0] else ""),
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
        raise AtcError("Only a head of two classes has a threshold, and this run has none.")
    return sheets


def _trained(run: Run, model: str | None) -> list[ModelRecord]:
    return [record for record in map(run.manifest.record, _models(run, model)) if record.setup]


def shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


def params(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    rows = []
    for record in _trained(run, model):
        assert record.setup
        settings = {"plugin": record.setup.plugin, "form": record.setup.form} | record.setup.params
        rows.append([record.name, ", ".join(f"{key}={shown(value)}" for key, value in settings.items())])
    return [Sheet("Parameters in use", ["model", "parameters"], rows, text_columns=2)]


def _tuned(run: Run, model: str | None) -> list[ModelRecord]:
    if records := [record for record in _trained(run, model) if record.trials]:
        return records
    raise AtcError(f"{model or 'This run'} was not tuned, so it has no trials.")


def trials(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    sheets = []
    for record in _tuned(run, model):
        assert record.setup
        used = record.setup.params | dict(zip(("window.before", "window.after"), record.setup.window, strict=True))
        best = next(
            (n for n, trial in enumerate(record.trials) if all(used[k] == v for k, v in trial.values.items())), None
        )
        rows = [
            [
                str(n),
                "in use" if n == best else trial.state,
                number(trial.score, ".4f"),
                str(trial.folds),
                *map(shown, trial.values.values()),
            ]
            for n, trial in enumerate(record.trials)
        ]
        columns = [
            "trial",
            "state",
            "score",
            "folds",
            *(key.removeprefix("window.") for key in record.trials[0].values),
        ]
        sheets.append(Sheet(f"{record.name}: trials, by {record.trial_metric}", columns, rows, text_columns=2))
    return sheets


def importance(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows, notes = [], ["fANOVA over the trials that finished; a rough guide with few of them."]
    for record in _tuned(run, model):
        finished = [trial for trial in record.trials if trial.state == "complete"]
        if len({trial.score for trial in finished}) < 3:
            notes.append(f"{record.name} has fewer than three finished trials that differ.")
            continue
        # By rank, every parameter has one scale, whether it was searched on a log scale or among choices.
        levels = {key: sorted({_level(trial.values[key]) for trial in finished}) for key in finished[0].values}
        space = {key: optuna.distributions.IntDistribution(0, len(values) - 1) for key, values in levels.items()}
        study = optuna.create_study()
        for trial in finished:
            ranks = {key: levels[key].index(_level(value)) for key, value in trial.values.items()}
            study.add_trial(optuna.trial.create_trial(params=ranks, distributions=dict(space), value=trial.score))
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, seed=0)
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
        rows += [[record.name, key, f"{share:.0%}"] for key, share in shares.items()]
    return [Sheet("Parameter importance", ["model", "parameter", "share"], rows, notes, text_columns=2)]


def _level(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, json.dumps(value))


def correlation(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    proba = run.results.oof.proba
    names = [name for name in proba if name not in ("stack", "majority")]
    if not names:
        raise AtcError("No model of this run finished.")
    # Centred by class, or the classes' base rates would make all models look alike.
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.nan_to_num(np.atleast_2d(np.corrcoef([(proba[n] - proba[n].mean(0)).ravel() for n in names])))
    rows = [
        [f"{n} {name}", *(number(value, ".2f") for value in row)]
        for n, (name, row) in enumerate(zip(names, matrix, strict=True), 1)
    ]
    shades = {(row, column + 1): max(0, matrix[row, column]) for row, column in np.ndindex(matrix.shape)}
    columns = ["model", *(str(n + 1) for n in range(len(names)))]
    return [Sheet("Correlation of out-of-fold probabilities", columns, rows, shades=shades)]


def _heat_map(title: str, values: dict[tuple[int, int], float], sign: int, notes: list[str]) -> Sheet:
    befores, afters = (sorted({window[side] for window in values}) for side in (0, 1))
    low, high = min(sign * value for value in values.values()), max(sign * value for value in values.values())
    rows = [[str(before), *(number(values.get((before, after)), ".4f") for after in afters)] for before in befores]
    shades = {
        (befores.index(b), afters.index(a) + 1): (sign * v - low) / (high - low or 1) for (b, a), v in values.items()
    }
    return Sheet(title, ["before / after", *map(str, afters)], rows, notes, shades=shades)


def windows(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    """The stand-in's grids if the run had a window search; else the windows that each model's trials reached."""
    search = run.manifest.window_search
    if search and search.winner and not model:
        title = f"Window search with {search.plugin}: {search.metric}"
        won = f"Winner: {search.winner.before} before, {search.winner.after} after. Darker is better."
        means = {(*cell.window,): statistics.fmean(cell.scores) for cell in search.cells}
        spreads = {(*cell.window,): statistics.pstdev(cell.scores) for cell in search.cells}
        return [
            _heat_map(
                f"{title}, mean of {len(search.cells[0].scores)} seeds",
                means,
                1 if search.higher_is_better else -1,
                [won],
            ),
            _heat_map(f"{title}, standard deviation", spreads, -1, []),
        ]
    sheets = []
    for record in _trained(run, model):
        assert record.setup
        finished = [
            t for t in record.trials if t.state == "complete" and t.values.keys() & {"window.before", "window.after"}
        ]
        sign = run.metric(record.trial_metric).sign if finished and " " not in str(record.trial_metric) else -1
        before, after = record.setup.window
        best = {
            (trial.values.get("window.before", before), trial.values.get("window.after", after)): trial.score or 0
            for trial in sorted(finished, key=lambda trial: sign * (trial.score or 0))
        }
        if best:
            sheets.append(_heat_map(f"{record.name}: best {record.trial_metric} by window", best, sign, []))
    if not sheets:
        raise AtcError("No window was searched here.")
    return sheets


VIEWS: dict[str, Callable[[Run, str | None, str | None], list[Sheet]]] = {
    view.__name__: view
    for view in (folds, classes, heads, confusion, thresholds, params, trials, importance, correlation, windows)
}

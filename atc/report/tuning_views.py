"""What tuning and the window search found, as tables."""

import json
import statistics
import warnings
from typing import Any

from atc.report.runs import NothingToShow, Run
from atc.report.sheet import Sheet, number, shown
from atc.run.manifest import ModelRecord


def _trained(run: Run, model: str | None) -> list[ModelRecord]:
    return [record for record in map(run.manifest.record, run.models(model)) if record.setup]


def params(run: Run, model: str | None, metric: str | None) -> list[Sheet]:
    rows, data = [], []
    for record in _trained(run, model):
        assert record.setup
        settings = {"plugin": record.setup.plugin, "form": record.setup.form} | record.setup.params
        rows.append([record.name, ", ".join(f"{key}={shown(value)}" for key, value in settings.items())])
        data += [{"model": record.name, "parameter": key, "value": value} for key, value in settings.items()]
    return [Sheet("Parameters in use", ["model", "parameters"], rows, text_columns=2, data=data)]


def _tuned(run: Run, model: str | None) -> list[ModelRecord]:
    if records := [record for record in _trained(run, model) if record.trials]:
        return records
    raise NothingToShow(f"{model or 'This run'} was not tuned, so it has no trials.")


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
                number(n, "d"),
                "in use" if n == best else trial.state,
                number(trial.score, ".4f"),
                number(trial.folds, "d"),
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
        rows += [[record.name, key, number(share, ".0%")] for key, share in shares.items()]
    return [Sheet("Parameter importance", ["model", "parameter", "share"], rows, notes, text_columns=2)]


def _level(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, json.dumps(value))


def _heat_map(title: str, values: dict[tuple[int, int], float], sign: int, notes: list[str]) -> Sheet:
    befores, afters = (sorted({window[side] for window in values}) for side in (0, 1))
    low, high = min(sign * value for value in values.values()), max(sign * value for value in values.values())
    rows = [
        [number(before, "d"), *(number(values.get((before, after)), ".4f") for after in afters)] for before in befores
    ]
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
        raise NothingToShow("No window was searched here.")
    return sheets

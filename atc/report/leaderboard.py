"""One run's leaderboard."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from atc.ensemble.bootstrap import interval
from atc.ensemble.decisions import Rule
from atc.errors import AtcError, suggest
from atc.report.runs import Run, tied
from atc.report.sheet import Sheet, number
from atc.run.manifest import ModelRecord

Row = dict[str, Any]
# What `--sort` takes besides scores: a row's key, and whether more is better.
_SORTS = {
    "seconds": ("seconds", False),
    "speed": ("rows_per_second", True),
    "size": ("bytes", False),
    "weight": ("weight", True),
    "loss": ("loss_without", True),
    "model": ("model", False),
}


def _row(run: Run, record: ModelRecord, metrics: Sequence[str]) -> Row:
    scores, setup = record.scores, record.setup
    row: Row = {"model": record.name, "status": record.status, "metric": metrics[0]}
    row |= dict.fromkeys(("oof", "spread", "interval", "tied", "test", "test_interval", "weight", "loss_without"))
    if scores and metrics[0] == run.manifest.metric:
        row |= scores.model_dump(exclude=set(Rule.model_fields))
    elif scores:
        metric, oof, test = run.metric(metrics[0]), run.results.oof, run.results.test
        row["oof"], row["weight"] = oof.score(metric, record.name), scores.weight
        row["spread"] = float(np.std(oof.fold_scores(metric, record.name), ddof=1))
        row["interval"] = interval(run.resamples(record.name, metric.name))
        if test and test.labelled:
            row["test"] = test.score(metric, record.name)
            row["test_interval"] = interval(test.resampled(metric, record.name)) if record.name == "stack" else None
    row |= {name: run.results.oof.score(run.metric(name), record.name) if scores else None for name in metrics[1:]}
    row |= record.model_dump(include={"seconds", "rows_per_second", "bytes"})
    windowed = setup and run.manifest.columns.dialogue
    return row | {
        "window": list(setup.window) if setup and windowed else None,
        "form": setup.form if setup and windowed else None,
        "thresholds": scores and scores.thresholds,
        "biases": scores and scores.biases,
        "folds": record.folds,
        "params": setup and setup.params,
        "cause": record.cause,
    }


def leaderboard_rows(run: Run, metrics: Sequence[str] = (), sort: str = "oof") -> list[Row]:
    """The first of `metrics` ranks, in place of the run's; the others add out-of-fold columns."""
    run.folder.refuse_bundle()
    metrics = [*dict.fromkeys(run.metric(name).name for name in metrics)] or [run.manifest.metric]
    higher = (
        run.manifest.higher_is_better if metrics[0] == run.manifest.metric else run.metric(metrics[0]).higher_is_better
    )
    sorts = {"oof": ("oof", higher), "test": ("test", higher), metrics[0]: ("oof", higher), **_SORTS}
    sorts |= {name: (name, run.metric(name).higher_is_better) for name in metrics[1:]}
    if sort not in sorts:
        raise AtcError(f'Cannot sort by "{sort}".\n{suggest(sort, sorts, "Columns")}')
    rows = [_row(run, record, metrics) for record in run.manifest.models]
    scored = _sorted([row for row in rows if row["oof"] is not None], "oof", descending=higher)
    best = run.resamples(scored[0]["model"], metrics[0])
    for row in scored[1:]:
        row["tied"] = tied(best, run.resamples(row["model"], metrics[0]))
    key, descending = sorts[sort]
    return _sorted([*scored, *(row for row in rows if row["oof"] is None)], key, descending=descending)


def extra_metrics(row: Row) -> list[str]:
    keys = list(row)
    return keys[keys.index("loss_without") + 1 : keys.index("seconds")]


def _sorted(rows: list[Row], key: str, *, descending: bool) -> list[Row]:
    present = sorted((row for row in rows if row[key] is not None), key=lambda row: row[key], reverse=descending)
    return present + [row for row in rows if row[key] is None]


def _rounded(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value / 1000:.0f}k" if value >= 9999.5 else f"{value:.0f}" if value >= 9.95 else f"{value:.1f}"


def leaderboard_sheet(run: Run, rows: list[Row], *, brief: bool = False) -> Sheet:
    manifest = run.manifest

    def cells(row: Row) -> dict[str, str]:
        low, high = row["interval"] or (None, None)
        window = row["window"] and "-{} +{}".format(*row["window"])
        return {
            "model": row["model"],
            "oof": number(row["oof"]) + ("=" if row["tied"] else " ") if row["status"] == "ok" else row["status"],
            "±95%": number(None if low is None else (high - low) / 2),
            "spread": number(row["spread"]),
            **{name: number(row[name]) for name in extra_metrics(row)},
            "test": number(row["test"]),
            "seconds" if brief else "secs": _rounded(row["seconds"]),
            "window": window or "",
            "folds": number(row["folds"], "d"),
            "rows/s": _rounded(row["rows_per_second"]),
            "MB": _rounded(row["bytes"] and row["bytes"] / 1e6),
            "weight": number(row["weight"], ".0%"),
            "loss": number(row["loss_without"], "+.3f"),
        }

    table = [cells(row) for row in rows]
    hidden = ("±95%", "rows/s", "MB", "weight", "loss") if brief else ()
    columns = [name for name in table[0] if name not in hidden and any(row[name] for row in table)]
    notes = [
        f"{row['model']}{'' if row['status'] == 'ok' else ' ' + row['status']}: {row['cause']}"
        for row in rows
        if row["cause"]
    ]
    for row in rows:
        if row["model"] == "stack" and row["test_interval"] and not brief:
            notes.append("95% interval of the stack's test score: {:.3f} to {:.3f}".format(*row["test_interval"]))
    if (search := manifest.window_search) and search.cause:
        notes.append(f"window search {'failed' if search.failed else 'skipped'}: {search.cause}")
    legend = ["oof: out of fold; spread: standard deviation over folds"]
    legend += ["=: tied with the best"] * any(row["tied"] for row in rows)
    legend += ["loss: what the stack loses without the model"] * ("loss" in columns)
    if rows[0]["metric"] != manifest.metric:
        legend.append(f"thresholds are those picked for {manifest.metric}")
    split = f"{manifest.holdout:.0%} held out" if manifest.holdout else f"{manifest.folds} folds"
    return Sheet(
        f"{manifest.name}: {rows[0]['metric']} on {manifest.rows:,} rows, {split}",
        columns,
        [[row[name] for name in columns] for row in table],
        ["; ".join(legend), *notes, *filter(None, [manifest.note])],
        bold_rows=[position for position, row in enumerate(rows) if row["model"] == "stack"],
    )


def flattened(rows: list[Row]) -> list[Row]:
    """Rows at full precision, a value a cell, for CSV."""
    pairs = {"interval": ("low", "high"), "test_interval": ("test_low", "test_high"), "window": ("before", "after")}
    flat = []
    for row in rows:
        cells: Row = {}
        for key, value in row.items():
            if key in pairs:
                cells |= dict(zip(pairs[key], value or (None, None), strict=True))
            elif key not in ("params", "thresholds", "biases", "settings"):
                cells[key] = value
        flat.append(cells)
    return flat

"""Several runs side by side."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from atc.report.leaderboard import Row, extra_metrics, leaderboard_rows, leaderboard_sheet
from atc.report.runs import Run, tied
from atc.report.sheet import Sheet, number


def compare(runs: Sequence[Run], metrics: Sequence[str], sort: str) -> tuple[list[Row], list[Sheet]]:
    """Each run's leaderboard, then a table of differences for those that can be ranked together."""
    names = [run.folder.path.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.folder.path) for run in runs]
    boards = [leaderboard_rows(run, metrics, sort) for run in runs]

    def obstacle(first: int, other: int) -> str | None:
        same_metric = boards[first][0]["metric"] == boards[other][0]["metric"]
        return runs[other].differs_from(runs[first]) or (None if same_metric else "metrics (choose one with --metric)")

    groups: list[list[int]] = []
    for index in range(len(runs)):
        if group := next((group for group in groups if not obstacle(group[0], index)), None):
            group.append(index)
        else:
            groups.append([index])

    rows, sheets, settings = [], [], _settings(names, runs)
    for group in groups:
        base, apart = group[0], obstacle(0, group[0])
        reference = {row["model"]: row for row in boards[base]}
        for index in group:
            own = {line[0]: line[1 + index] for line in settings.rows}
            for row in boards[index]:
                model, metric = row["model"], row["metric"]
                before = reference.get(model, {}).get("oof")
                paired = index != base and None not in (row["oof"], before)
                row["difference"] = row["oof"] - before if paired else None
                row["difference_tied"] = (
                    tied(runs[index].resamples(model, metric), runs[base].resamples(model, metric)) if paired else None
                )
                rows.append({"run": names[index], "compared_with": names[base], **row, "settings": own})
            sheets.append(sheet := leaderboard_sheet(runs[index], boards[index]))
            sheet.title = f"{names[index]}: {sheet.title.partition(': ')[2]}"
        if len(group) > 1:
            sheets.append(sheet := _side_by_side({names[index]: boards[index] for index in group}))
            if not all(_same_test(runs[base], runs[index]) for index in group):
                sheet.notes.append("The test rows differ between these runs, so their test scores do not compare.")
        if apart:
            sheet.notes.append(f"{names[base]} is not ranked with {names[0]}: they have different {apart}.")
    return rows, [*sheets, settings]


def _same_test(first: Run, second: Run) -> bool:
    ours, theirs = first.results.test, second.results.test
    return not (ours and theirs) or (ours.ids == theirs.ids and np.array_equal(ours.truth.labels, theirs.truth.labels))


def _side_by_side(boards: dict[str, list[Row]]) -> Sheet:
    first = next(iter(boards))
    # A model that the first run lacks goes just above the row that it leads in its own.
    models: list[str] = []
    for board in boards.values():
        place = len(models)
        for model in (row["model"] for row in reversed(board)):
            if model not in models:
                models.insert(place, model)
            place = models.index(model)
    columns = {"model": models}
    for position, board in enumerate(boards.values(), 1):
        found = {row["model"]: row for row in board}
        rows = [found.get(model, {}) for model in models]
        columns[f"oof {position}"] = [number(row.get("oof")) or row.get("status", "") for row in rows]
        columns[f"Δ {position}"] = [
            number(row.get("difference"), "+.3f") + ("=" if row.get("difference_tied") else " ") for row in rows
        ]
        columns[f"test {position}"] = [number(row.get("test")) for row in rows]
        for name in extra_metrics(board[0]):
            columns[f"{name} {position}"] = [number(row.get(name)) for row in rows]
    columns = {name: cells for name, cells in columns.items() if "".join(cells).strip()}
    return Sheet(
        f"{boards[first][0]['metric']}: " + ", ".join(f"{n} = {name}" for n, name in enumerate(boards, 1)),
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        ["Δ: out-of-fold difference from run 1; =: tied by a paired bootstrap"],
        bold_rows=[models.index("stack")],
    )


def _flat(value: Any, prefix: str = "") -> dict[str, str]:
    if isinstance(value, dict) and value.keys() == {"choices"}:
        value = value["choices"][0] if len(value["choices"]) == 1 else value["choices"]
    if isinstance(value, dict) and value:
        return {name: text for key, item in value.items() for name, text in _flat(item, f"{prefix}{key}.").items()}
    text = "defaults" if value == {} else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {prefix.rstrip("."): text}


def _settings(names: Sequence[str], runs: Sequence[Run]) -> Sheet:
    recipes = [_flat(run.manifest.recipe) for run in runs]
    keys = [
        key
        for key in dict.fromkeys(key for recipe in recipes for key in recipe)
        if key not in ("name", "note", "extends")
    ]
    rows = [
        [key, *(recipe.get(key, "-") for recipe in recipes)] for key in keys if not key.endswith((".url", ".sha256"))
    ]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    title = "Settings that differ" if differing else "The recipes are the same."
    return Sheet(
        title,
        ["setting", *names],
        differing,
        ["-: the default, or no such model"] * bool(differing),
        text_columns=1 + len(names),
    )

"""`atc.fit`."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from atc.api.trained import Plugins, Trained, as_plugins, load
from atc.auto.fitting import Fitting, Request
from atc.auto.frames import Frame, as_frame
from atc.data.readers.typed import cell_text
from atc.errors import AtcError
from atc.plugin.listing import names
from atc.plugin.source import digest
from atc.report.progress import Progress
from atc.run.runner import Options, Stopped

Names = str | Sequence[str] | None


def _column_names(role: str, given: Any) -> str | list[str]:
    several = role in ("text", "label")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [str(given)] if several else str(given)
    listed = [*map(str, given)]
    if hasattr(given, "iloc") or len(set(listed)) < len(listed):
        raise AtcError(f"`{role}` takes a column's name, not its values. Put them in the table, and name that column.")
    if not several:
        raise AtcError(f"`{role}` takes the name of one column.")
    return listed


def _input(name: str, file: str, rows: Any) -> Path | Frame:
    if isinstance(rows, str | PathLike):
        return Path(rows)
    if getattr(rows, "ndim", 2) != 2 or not (isinstance(rows, Iterable) or hasattr(rows, "columns")):
        raise AtcError(f"{name.capitalize()} is a {type(rows).__name__}. Give a data frame, its rows, or a path.")
    return as_frame(name, file, rows)


def fit(
    table: Any,
    *,
    text: Names = None,
    pair: str | None = None,
    label: Names = None,
    target: str | None = None,
    id: str | None = None,
    group: str | None = None,
    fold: str | None = None,
    dialogue: str | None = None,
    speaker: str | None = None,
    order: str | None = None,
    positive: Any = None,
    separator: str | None = None,
    language: str | None = None,
    member: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    test: Any = None,
    metric: str | None = None,
    models: Names = None,
    plugins: Plugins = (),
    time_budget: float | str = "5m",
    out: str | PathLike[str] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: str | None = None,
    verbose: bool = True,
) -> Trained:
    """`atc fit` for a path or a data frame. Interrupted, it returns what has finished."""
    options = Options(
        None,
        names(models) if isinstance(models, str) else models,
        as_plugins(plugins),
        workers,
        device,
        cluster=cluster,
    )
    roles = {"text": text, "label": label, "pair": pair, "target": target, "id": id, "group": group, "fold": fold}
    roles |= {"dialogue": dialogue, "speaker": speaker, "order": order}
    request = Request(
        _input("the table", "table.jsonl", table),
        None if test is None else _input("the test table", "test.jsonl", test),
        {role: _column_names(role, given) for role, given in roles.items() if given is not None},
        {"member": member, "sheet": sheet, "encoding": encoding, "header": header},
        {"positive": cell_text(positive) or None, "separator": separator, "language": language},
        {"metric": metric, "time_budget": time_budget, "seed": seed},
    )
    if out is None and isinstance(request.table, Frame):
        # A frame has no name, so its content tells its run from another frame's.
        out = Path("runs", f"table-{digest(request.table.copy, request.columns)[:8]}")
    with Progress(quiet=not verbose) as progress:
        fitting, interrupted = Fitting(request, None if out is None else Path(out), options, progress), False
        try:
            fitting.run()
        except Stopped:
            interrupted = True
    trained = load(fitting.folder.path, plugins=plugins, workers=workers, device=device)
    trained.interrupted = interrupted
    for record in fitting.folder.manifest().models:
        if record.status == "failed":
            warnings.warn(f"{record.name} failed, and is not in the stack: {record.cause}", stacklevel=2)
    return trained

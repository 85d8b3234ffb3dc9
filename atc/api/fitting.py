"""`atc.fit`."""

import json
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from atc.api.trained import Plugins, Trained, as_plugins, load
from atc.auto.fitting import Fitting, Request
from atc.data.readers.typed import cell_text, frame_table
from atc.data.table import Table
from atc.errors import AtcError
from atc.plugin.source import digest
from atc.report.progress import Progress
from atc.run.runner import Options, Stopped

Names = str | Sequence[str] | None


def _listed(names: Any) -> list[str] | None:
    if names is None:
        return None
    return [*map(str, names)] if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def _json_lines(table: Table) -> str:
    """A cell that was no string is written as what it was, so that labels come back in their own type."""

    def typed(column: str, cell: str) -> Any:
        if column not in table.strings:
            with suppress(ValueError):
                return json.loads(cell.lower() if cell in ("True", "False") else cell or "null")
        return cell

    records = (
        {column: typed(column, cell) for column, cell in zip(table.columns, row, strict=True)} for row in table.rows
    )
    return "".join(json.dumps(record) + "\n" for record in records)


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
    verbose: bool = True,
) -> Trained:
    """`atc fit` for a path or a data frame. Interrupted, it returns what has finished."""
    names = [name.strip() for name in models.split(",")] if isinstance(models, str) else models
    options = Options(None, names, as_plugins(plugins), workers, device)
    with tempfile.TemporaryDirectory() as scratch, Progress(quiet=not verbose) as progress:
        copied = []

        def saved(rows: Any, name: str) -> Path:
            if isinstance(rows, str | PathLike):
                return Path(rows)
            if getattr(rows, "ndim", 2) != 2 or not (isinstance(rows, Iterable) or hasattr(rows, "columns")):
                raise AtcError(f"The {name} is a {type(rows).__name__}. Give a data frame, its rows, or a path.")
            copied.append(Path(scratch, f"{name}.jsonl"))
            copied[-1].write_text(_json_lines(frame_table(f"the {name}", rows)), "utf-8")
            return copied[-1]

        single = {"pair": pair, "target": target, "id": id, "group": group, "fold": fold}
        single |= {"dialogue": dialogue, "speaker": speaker, "order": order}
        request = Request(
            saved(table, "table"),
            None if test is None else saved(test, "test"),
            {"text": _listed(text), "label": _listed(label), **{k: str(v) for k, v in single.items() if v is not None}},
            {"member": member, "sheet": sheet, "encoding": encoding, "header": header},
            {"positive": cell_text(positive) or None, "separator": separator, "language": language},
            {"metric": metric, "time_budget": time_budget, "seed": seed},
            tuple(copied),
        )
        if out is None and request.table in copied:
            # A frame has no name, so its content tells its run from another frame's.
            out = Path("runs", f"table-{digest(request.table.read_text('utf-8'), request.columns)[:8]}")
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

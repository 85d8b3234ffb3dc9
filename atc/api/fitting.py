"""`atc.fit`."""

import json
import re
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
from atc.plugin.listing import names
from atc.plugin.source import digest
from atc.report.progress import Progress
from atc.run.runner import Options, Stopped

Names = str | Sequence[str] | None
_CALLED = {"table": "the table", "test": "the test table"}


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


class _FrameProgress(Progress):
    """A frame is read from a temporary copy, whose name would mean nothing to the caller."""

    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self.copied: list[Path] = []

    def reworded(self, text: str) -> str:
        for copy in self.copied:
            name = rf"(?:{re.escape(str(copy))}|(?<![\w./-]){re.escape(copy.name)})(?: \(read as [\w-]+\))?"
            text = re.sub(rf"{name}, line", f"{_CALLED[copy.stem]}, row", text)
            text = re.sub(name, _CALLED[copy.stem], text)
        return text

    def note(self, text: str) -> None:
        super().note(self.reworded(text))

    def __exit__(self, *raised: Any) -> None:
        if isinstance(error := raised[1], AtcError):
            error.args = (self.reworded(str(error)),)
        super().__exit__(*raised)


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
    progress = _FrameProgress(quiet=not verbose)
    with tempfile.TemporaryDirectory() as scratch, progress:
        copied = progress.copied

        def saved(rows: Any, name: str) -> Path:
            if isinstance(rows, str | PathLike):
                return Path(rows)
            if getattr(rows, "ndim", 2) != 2 or not (isinstance(rows, Iterable) or hasattr(rows, "columns")):
                raise AtcError(f"The {name} is a {type(rows).__name__}. Give a data frame, its rows, or a path.")
            copied.append(Path(scratch, f"{name}.jsonl"))
            copied[-1].write_text(_json_lines(frame_table(_CALLED[name], rows)), "utf-8")
            return copied[-1]

        roles = {"text": text, "label": label, "pair": pair, "target": target, "id": id, "group": group, "fold": fold}
        roles |= {"dialogue": dialogue, "speaker": speaker, "order": order}
        request = Request(
            saved(table, "table"),
            None if test is None else saved(test, "test"),
            {role: _column_names(role, given) for role, given in roles.items() if given is not None},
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
